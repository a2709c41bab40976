"""The commands that set up, change and look at a workspace without loading a file.

Each module is imported when it is first used, as in `admin.packs`, so that a command loads only what it needs.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rowcall.flows.admin import (  # noqa: F401
        contracts,
        copying,
        editor_schemas,
        entities,
        init,
        interfaces,
        pack_build,
        packs,
        queries,
        read_contracts,
        rejections,
        retention,
        suggestions,
    )
else:

    def __getattr__(name: str) -> object:
        if find_spec(f"{__name__}.{name}") is None:
            raise AttributeError(name)
        return import_module(f"{__name__}.{name}")
