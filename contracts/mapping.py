"""A mapping, compiled and bound to its dataset."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from rowcall.contracts.checks.dates_as_timestamps import DateAsTimestamp, dates_as_timestamps
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.mapping import MappingFile
from rowcall.contracts.definitions.model import snake_case
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.digests import digest
from rowcall.contracts.errors import pointer_parts
from rowcall.contracts.liquid.analysis import Flow, Path, row_path
from rowcall.contracts.liquid.message import ENRICHMENT, INJECTED, MESSAGE, Naming, folded
from rowcall.contracts.liquid.setting import Setting
from rowcall.contracts.liquid.template import Template
from rowcall.contracts.renderers import Identity, Renderer

if TYPE_CHECKING:
    from rowcall.contracts.definitions.agent import Agent


@dataclass(frozen=True)
class Enricher:
    """An agent in one mapping."""

    agent: "Agent"
    position: int
    context: Renderer
    """Makes its input."""


def places_read(flow: Flow) -> set[Path]:
    return {tuple(map(folded, row_path(path))) for path in flow.reads}


def is_answer(path: Path) -> bool:
    return path[:2] == (MESSAGE, ENRICHMENT)


@dataclass(frozen=True)
class Mapping:
    declared: MappingFile
    dataset: Dataset
    filter: Template | None
    transform: Renderer | None
    mdm_input: Renderer | None
    record_type: Template | None
    agents: tuple[Enricher, ...] = ()
    """In the order of their positions."""
    former_names: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """Of the dataset's fields, as the warehouse remembers them."""

    @property
    def id(self) -> str:
        return self.declared.id

    @property
    def writes_entities(self) -> bool:
        return self.dataset.id == LEGAL_ENTITY

    @property
    def has_subject(self) -> bool:
        return self.writes_entities or self.mdm_input is not None

    @property
    def renderers(self) -> list[Renderer]:
        own = [renderer for renderer in (self.transform, self.mdm_input) if renderer]
        return own + [each.context for each in self.agents]

    @property
    def templates(self) -> list[Template]:
        own = [template for template in (self.filter, self.record_type) if template]
        return own + [template for renderer in self.renderers for template in renderer.templates()]

    @property
    def checksum(self) -> str:
        """Changes when, and only when, what the mapping does may change."""
        declared, mdm = self.declared, self.declared.mdm_input_config
        options = [declared.template_config.type, mdm.type, mdm.required, declared.for_each, declared.parent_key]
        agents = [[each.agent.id, each.position, each.agent.behaviour] for each in self.agents]
        return digest([self.dataset.id, options, {each.label: each.source for each in self.templates}, *agents])

    @property
    def dates_as_timestamps(self) -> list[DateAsTimestamp]:
        return list(dates_as_timestamps(self.templates, self.transform, self.dataset))

    @cached_property
    def _calls_needing_time(self) -> frozenset[tuple[str, int]]:
        return frozenset((use.template.label, use.call.site.offset) for use in self.dates_as_timestamps)

    def setting(self, of_file: Setting) -> Setting:
        """A file's setting, with what this mapping's templates may know of its dataset."""
        return dataclasses.replace(of_file, currency=self.dataset.currency, calls_needing_time=self._calls_needing_time)

    def naming(self, source: Source) -> Naming:
        aliases = [(name, *others) for name, others in source.aliases.items()]
        if isinstance(self.transform, Identity):
            aliases += [
                (
                    field.name,
                    field.column,
                    *(field.column.replace("_", gap) for gap in (" ", "-", "")),
                    *self._former(field),
                )
                for field in self.dataset.fields
            ]
        return Naming(tuple(aliases))

    def _former(self, field: Field) -> tuple[str, ...]:
        """A sender need not follow a rename at once."""
        names = [*self.former_names.get(field.name, ()), *filter(None, [field.renamed_from])]
        taken = {name for each in (self.dataset.fields if names else ()) for name in (each.name, each.column)}
        return tuple(each for name in names for each in (name, snake_case(name)) if each not in taken)

    def feeding(self, name: str) -> set[Path]:
        """The places in a row that one field is made from."""
        if isinstance(self.transform, Identity):
            return {
                (folded(each),) for field in filter(None, [self.dataset.field(name)]) for each in (name, field.column)
            }
        members = self.transform.outline.members(name) if self.transform else []
        return {path for member in members for path in places_read(member.flow)}

    def is_parent_of(self, child: "Mapping") -> bool:
        """Equal keys prove nothing unless they come from the same columns: customer 7 is not order 7."""
        key, named = self.dataset.natural_key.fields, child.declared.parent_key
        return 0 < len(key) == len(named) and all(
            self.feeding(one) & child.feeding(other) for one, other in zip(key, named, strict=True)
        )

    def paths(self) -> set[Path]:
        """Every place in a row that is read, starting with `msg` or `item`."""
        return self._places(renderer.reads() for renderer in self.renderers)

    def columns(self) -> set[str]:
        return {path[1] for path in self.paths() if path[0] == MESSAGE and path[1:]}

    def required_columns(self) -> set[str]:
        places = self._places(renderer.requires() for renderer in self.renderers)
        return {path[1] for path in places if path[0] == MESSAGE and path[1:]}

    def _places(self, groups: Iterable[set[Path]]) -> set[Path]:
        own = [template.analysis.everything.reads for template in (self.filter, self.record_type) if template]
        paths = {path for group in (*groups, *own) for path in group}
        paths -= {path for path in paths if path[0] == MESSAGE and path[1:2] and path[1] in INJECTED}
        if self.agents:
            paths -= {path for path in paths if is_answer(path)}
        if self.declared.for_each:
            paths.add((MESSAGE, *pointer_parts(self.declared.for_each)))
        return {(path[0], *row_path(path)) for path in paths}
