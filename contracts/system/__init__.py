"""The read-only templates that ship with Rowcall."""

from importlib.resources import files

# Each template's path, and the columns that a file must have. It reads its other columns where they are present.
REQUIRED_COLUMNS = {
    "contact/legal_entity": ("id",),
    "contact/mdm_input": ("contact_id",),
    "company/legal_entity": ("id", "name"),
    "company/mdm_input": ("company_id",),
}


def source_of(path: str) -> str:
    return files(__name__).joinpath(f"{path}.liquid").read_text(encoding="utf-8")
