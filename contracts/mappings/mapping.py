"""A mapping, compiled and bound to its dataset."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.mapping import MappingFile
from rowcall.contracts.definitions.model import snake_case
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.digests import digest
from rowcall.contracts.errors import pointer_parts
from rowcall.contracts.liquid.analysis import LOOKUP, Lineage, Path, row_path
from rowcall.contracts.liquid.message import ENRICHMENT, INJECTED, MESSAGE, ColumnMatcher, folded
from rowcall.contracts.liquid.options import RenderOptions
from rowcall.contracts.liquid.template import Template
from rowcall.contracts.mappings.dates_as_timestamps import DateAsTimestamp, dates_as_timestamps
from rowcall.contracts.mappings.lookups import Lookups
from rowcall.contracts.mappings.mdm_input import keys_for
from rowcall.contracts.mappings.renderers import Identity, Renderer

if TYPE_CHECKING:
    from rowcall.contracts.definitions.agent import Agent


@dataclass(frozen=True)
class Enricher:
    """An agent as one mapping uses it: its place in the order, and the template that writes its input."""

    agent: "Agent"
    position: int
    context: Renderer
    """Renders the agent's input from a row."""


def paths_read(flow: Lineage) -> set[Path]:
    """The paths in an input row that a value is made from, normalized in the way that column names are for matching."""
    return {tuple(map(folded, row_path(path))) for path in flow.reads if path[0] != LOOKUP}


def is_answer(path: Path) -> bool:
    """Whether a template's path reads an agent's answer, as `msg.enrichment.x` does."""
    return path[:2] == (MESSAGE, ENRICHMENT)


@dataclass(frozen=True)
class Mapping:
    """A mapping ready to run: its file's content, its dataset and its compiled templates."""

    declared: MappingFile
    dataset: Dataset
    filter: Template | None
    transform: Renderer | None
    mdm_input: Renderer | None
    record_type: Template | None
    agents: tuple[Enricher, ...] = ()
    """In the order of their positions."""
    lookups: Lookups = dataclasses.field(default_factory=Lookups)
    former_names: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """The earlier names of each of the dataset's fields, as recorded in the warehouse."""

    @property
    def id(self) -> str:
        return self.declared.id

    @property
    def writes_entities(self) -> bool:
        return self.dataset.id == LEGAL_ENTITY

    @property
    def has_subject(self) -> bool:
        """Whether its rows are about an entity."""
        return self.writes_entities or self.mdm_input is not None

    @property
    def renderers(self) -> list[Renderer]:
        writers = [renderer for renderer in (self.transform, self.mdm_input) if renderer]
        return writers + [enricher.context for enricher in self.agents]

    @property
    def templates(self) -> list[Template]:
        deciding = [template for template in (self.filter, self.record_type) if template]
        keys = [template for lookup in self.lookups for template in lookup.keys]
        return keys + deciding + [template for renderer in self.renderers for template in renderer.templates()]

    @property
    def reads(self) -> set[Path]:
        """Every path that its templates read, in the row or under `lookup`."""
        return {path for template in self.templates for path in template.analysis.everything.reads}

    def reads_for(self, names: Iterable[str]) -> set[Path]:
        """The paths that these fields of the record may be made from."""
        return {path for name in names for path in (self.transform.reads_for(name) if self.transform else ())}

    def looked_up(self) -> dict[str, list[str]]:
        """For each field that lookups feed, what they read for it, as `dataset.field`."""
        read = {field.name: self.lookups.fields_in(self.reads_for([field.name])) for field in self.dataset.fields}
        names = {name: [f"{lookup.dataset.id}.{field.name}" for lookup, field in read[name]] for name in read}
        return {name: list(dict.fromkeys(fields)) for name, fields in names.items() if fields}

    @property
    def blankable_entity_fields(self) -> list[str]:
        """The entity's fields that land blank, rather than reject their row, when a value does not fit."""
        rule, names = self.declared.if_invalid, [field.name for field in built_in(LEGAL_ENTITY).fields]
        return [name for name in names if (rule if isinstance(rule, str) else rule.get(name)) == "blank"]

    @property
    def blankable_fields(self) -> list[str]:
        """Like `blankable_entity_fields`, for the fields of the record."""
        if self.writes_entities:
            return self.blankable_entity_fields
        return [field.name for field in self.dataset.fields if field.if_invalid == "blank"]

    @property
    def checksum(self) -> str:
        """A digest that changes when, and only when, what the mapping does may change."""
        declared, mdm = self.declared, self.declared.mdm_input_config
        options = [declared.template_config.type, mdm.type, mdm.required, declared.for_each, declared.parent_key]
        agents = [[enricher.agent.id, enricher.position, enricher.agent.behaviour] for enricher in self.agents]
        sources = {template.label: template.source for template in self.templates}
        lookups = [[lookup.name, lookup.dataset.id, lookup.is_required] for lookup in self.lookups]
        return digest([self.dataset.id, options, sources, *agents, *lookups, *self.blankable_entity_fields])

    @property
    def dates_as_timestamps(self) -> list[DateAsTimestamp]:
        return dates_as_timestamps(self.templates, self.transform, self.dataset)

    @cached_property
    def _calls_needing_time(self) -> frozenset[tuple[str, int]]:
        return frozenset((use.template.label, use.call.site.offset) for use in self.dates_as_timestamps)

    @cached_property
    def _forgiven_outputs(self) -> frozenset[tuple[str, int]]:
        input_keys = [key for name in self.blankable_entity_fields for key in keys_for(name)]
        writers = ((self.transform, self.blankable_fields), (self.mdm_input, input_keys))
        outputs = (renderer.outputs_for(name) for renderer, names in writers if renderer for name in names)
        in_parties = (
            renderer.outputs_for(party.name, key)
            for renderer in filter(None, [self.transform])
            for party in self.dataset.party_fields
            for key in input_keys
        )
        return frozenset().union(*outputs, *in_parties)

    def setting(self, of_file: RenderOptions) -> RenderOptions:
        """The file's render options, plus those that follow from the fields which the templates write."""
        return dataclasses.replace(
            of_file,
            currency=self.dataset.currency,
            calls_needing_time=self._calls_needing_time,
            forgiven_outputs=self._forgiven_outputs,
        )

    def naming(self, source: Source) -> ColumnMatcher:
        """The names by which this source's files may spell each column that the mapping reads."""
        aliases = [(name, *others) for name, others in source.aliases.items()]
        if isinstance(self.transform, Identity):
            for field in self.dataset.fields:
                respelled = (field.column.replace("_", gap) for gap in (" ", "-", ""))
                aliases.append((field.name, field.column, *respelled, *self._former(field)))
        return ColumnMatcher(tuple(aliases))

    def _former(self, field: Field) -> tuple[str, ...]:
        """A renamed field's earlier names. They still match a column, so a sender need not rename it at once."""
        names = [*self.former_names.get(field.name, ()), *filter(None, [field.renamed_from])]
        taken = {name for other in (self.dataset.fields if names else ()) for name in (other.name, other.column)}
        return tuple(spelling for name in names for spelling in (name, snake_case(name)) if spelling not in taken)

    def paths_feeding(self, name: str) -> set[Path]:
        """The paths in an input row that one field is made from. A looked-up value has one that names its origin."""
        if isinstance(self.transform, Identity):
            field = self.dataset.field(name)
            return {(folded(name),), (folded(field.column),)} if field else set()
        members = self.transform.outline.members(name) if self.transform else []
        paths = {path for member in members for path in paths_read(member.lineage)}
        for lookup, read in self.lookups.fields_in(path for member in members for path in member.lineage.reads):
            keys = paths_read(Lineage(frozenset(self.lookups.in_row(lookup.key_reads))))
            paths.add((f"% {LOOKUP}", lookup.dataset.id, read.name, *map(".".join, sorted(keys))))
        return paths

    def is_parent_of(self, child: "Mapping") -> bool:
        """Whether the child's `parent_key` is made from the same input columns as this mapping's key.

        Equal values alone prove nothing: customer 7 is not order 7.
        """
        key, named = self.dataset.natural_key.fields, child.declared.parent_key
        return 0 < len(key) == len(named) and all(
            self.paths_feeding(one) & child.paths_feeding(other) for one, other in zip(key, named, strict=True)
        )

    def paths(self) -> set[Path]:
        """Every path in a row that the mapping reads. Each starts with `msg` or `item`."""
        return self._places(renderer.reads() for renderer in self.renderers)

    def columns(self) -> set[str]:
        return {path[1] for path in self.paths() if path[0] == MESSAGE and path[1:]}

    def required_columns(self) -> set[str]:
        places = self._places(renderer.requires() for renderer in self.renderers)
        return {path[1] for path in places if path[0] == MESSAGE and path[1:]}

    def _places(self, groups: Iterable[set[Path]]) -> set[Path]:
        deciding = [template.analysis.everything.reads for template in (self.filter, self.record_type) if template]
        keys = [lookup.key_reads for lookup in self.lookups]
        paths = {path for group in (*groups, *deciding, *keys) for path in group if path[0] != LOOKUP}
        paths -= {path for path in paths if path[0] == MESSAGE and path[1:2] and path[1] in INJECTED}
        if self.agents:
            paths -= {path for path in paths if is_answer(path)}
        if self.declared.for_each:
            paths.add((MESSAGE, *pointer_parts(self.declared.for_each)))
        return {(path[0], *row_path(path)) for path in paths}
