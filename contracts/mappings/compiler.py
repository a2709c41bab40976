"""Compiles a mapping's file into a `Mapping`, and reports the mistakes that prevent that."""

from collections.abc import Mapping as ById
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rowcall.contracts import system
from rowcall.contracts.columns.values import to_text
from rowcall.contracts.definitions import builtin
from rowcall.contracts.definitions.builtin import GENERIC_TABLE, IDENTIFIERS, LEGAL_ENTITY, built_in
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.document import Document, Location, read_text
from rowcall.contracts.definitions.mapping import AGENTS, CONTEXT, AgentUse, LookupConfig, MappingFile, TemplateConfig
from rowcall.contracts.definitions.model import Mistake
from rowcall.contracts.errors import DefinitionError, suggestion
from rowcall.contracts.liquid.options import TemplateError
from rowcall.contracts.liquid.template import Mode, Template
from rowcall.contracts.mappings.lookups import Lookup, Lookups
from rowcall.contracts.mappings.mapping import Enricher, Mapping
from rowcall.contracts.mappings.mdm_input import known_keys
from rowcall.contracts.mappings.renderers import Custom, Fields, Identity, Lines, Renderer

if TYPE_CHECKING:
    from rowcall.contracts.definitions.agent import Agent

_TAKES = {"custom": ("body", "file"), "fields": ("fields",), "system": ("path",)}


def identity_mapping(dataset: Dataset) -> Mapping:
    """The mapping that every dataset has under its own id, which copies columns to fields of the same name."""
    declared = {"contract_id": dataset.id, "generic_table_id": dataset.id, "template_config": {"type": "identity"}}
    return Mapping(MappingFile.model_validate(declared), dataset, None, _identity(dataset, False), None, None)


def _identity(dataset: Dataset, has_items: bool) -> Identity:
    required = [field for field in dataset.fields if field.required or field in dataset.key_fields]
    needed = {field.name for field in required if field.default is None and not field.identified_by}
    keys = builtin.output_keys(dataset)
    return Identity(keys, [key for key in keys if key in needed], has_items)


class MappingCompiler:
    def __init__(self, root: Path, document: Document, declared: MappingFile) -> None:
        self.root, self.document, self.declared = root, document, declared
        self.is_sound = True

    def report(self, path: Location, code: str, message: str) -> None:
        self.is_sound = False
        self.document.report(Mistake(path, code, message))

    def compile(self, datasets: ById[str, Dataset | None], agents: ById[str, "Agent | None"]) -> Mapping | None:
        """The compiled mapping, or None if it has mistakes. In `datasets` and `agents`, None marks a broken one."""
        declared, dataset = self.declared, self._dataset(datasets)
        has_items = declared.for_each is not None
        record_identity = _identity(dataset, has_items) if dataset else None
        subject_identity = Identity(known_keys(), [IDENTIFIERS], has_items)
        parts = (
            self._line(declared.filter_template, Mode.PLAIN, ("filter_template",)),
            self._renderer(declared.template_config, ("template_config",), record_identity),
            self._renderer(declared.mdm_input_config, ("mdm_input_config",), subject_identity),
            self._line(declared.record_type, Mode.VALUE, ("record_type",)),
        )
        enrichers = [self._enricher(index, use, agents) for index, use in enumerate(declared.agents)]
        lookups = [self._lookup(name, config, datasets) for name, config in declared.lookups.items()]
        if dataset is None or not self.is_sound or not all(enrichers) or not all(lookups):
            return None
        in_order = sorted(filter(None, enrichers), key=lambda enricher: enricher.position)
        return Mapping(declared, dataset, *parts, tuple(in_order), Lookups(tuple(filter(None, lookups))))

    def _dataset(self, datasets: ById[str, Dataset | None]) -> Dataset | None:
        kind, table = self.declared.resource_type, self.declared.generic_table_id
        if kind in builtin.RETIRED:
            advice = (
                f"Declare a dataset for it, write that with a {GENERIC_TABLE} mapping, and pair it with a"
                f" {LEGAL_ENTITY} mapping."
            )
            self.report(("resource_type",), "invalid_resource_type", f"`{kind}` is retired. {advice}")
        elif kind not in builtin.RESOURCE_TYPES:
            message = f"Unknown type `{kind}`. {suggestion(kind, builtin.RESOURCE_TYPES)}"
            self.report(("resource_type",), "invalid_resource_type", message)
        elif kind != GENERIC_TABLE:
            if table is not None:
                message = f"Only a {GENERIC_TABLE} mapping names a dataset; remove this."
                self.report(("generic_table_id",), "invalid_value", message)
            return built_in(kind)
        elif table is None:
            message = "Name the dataset that this mapping writes in `generic_table_id`."
            self.report(("generic_table_id",), "missing_key", message)
        elif table not in datasets:
            message = f"There is no dataset `{table}`. {suggestion(table, datasets)}"
            self.report(("generic_table_id",), "unknown_dataset", message)
        else:
            return datasets[table]
        return None

    def _lookup(self, name: str, config: LookupConfig, datasets: ById[str, Dataset | None]) -> Lookup | None:
        at = ("lookups", name)
        keys = [self._value(line, (*at, "key", index)) for index, line in enumerate(config.key)]
        if config.dataset not in datasets:
            message = f"There is no dataset `{config.dataset}`. {suggestion(config.dataset, datasets)}"
            self.report((*at, "dataset"), "unknown_dataset", message)
        if (dataset := datasets.get(config.dataset)) is None:
            return None
        if dataset.has_row_key:
            message = f"{dataset.id} is keyed by file and line, so it has no key to look up. Give it key `fields`."
            self.report((*at, "dataset"), "invalid_key", message)
        elif len(keys) != len(dataset.key_fields):
            fields = ", ".join(dataset.natural_key.fields)
            message = f"The key of {dataset.id} is [{fields}]. Write one line of Liquid for each, in that order."
            self.report((*at, "key"), "invalid_key", message)
        return Lookup(name, dataset, tuple(filter(None, keys)), config.required)

    def _enricher(self, index: int, use: AgentUse, agents: ById[str, "Agent | None"]) -> Enricher | None:
        from rowcall.contracts.definitions.agent import check_object_schema
        from rowcall.contracts.schemas.inspection import SchemaInfo

        at, config, slug = (AGENTS, index), use.context_mapping_config, use.ai_agent_id
        for key in ("ai_agent_id", "position"):
            if any(getattr(other, key) == getattr(use, key) for other in self.declared.agents[:index]):
                self.report((*at, key), "invalid_value", f"Another entry has this `{key}`; each needs its own.")
        if slug not in agents:
            message = f"There is no file agents/{slug}.yaml. {suggestion(slug, agents)}"
            self.report((*at, "ai_agent_id"), "unknown_agent", message)
        if config.type in ("null", "system"):
            self.report((*at, CONTEXT, "type"), "invalid_value", "Write `type: custom`, `fields` or `identity`.")
        elif agent := agents.get(slug):
            if config.output_schema is not None:
                agent = agent.model_copy(update={"output_schema": config.output_schema})
                for mistake in check_object_schema(config.output_schema):
                    self.report((*at, CONTEXT, "output_schema", *mistake.path), mistake.code, mistake.message)
            names = SchemaInfo.of(agent.input_schema).names
            context = self._renderer(config, (*at, CONTEXT), Identity(names, names, self.declared.for_each is not None))
            return Enricher(agent, use.position, context) if context else None
        return None

    def _renderer(self, config: TemplateConfig, key: Location, identity: Identity | None) -> Renderer | None:
        takes = _TAKES.get(config.type, ())
        given = [name for name in ("body", "file", "fields", "path") if getattr(config, name)]
        for name in given:
            if name not in takes or name != next(taken for taken in given if taken in takes):
                owner = next(kind for kind, names in _TAKES.items() if name in names)
                message = f"`{name}` goes with `type: {owner}`, and with no other content."
                self.report((*key, name), "invalid_value", message)
        if takes and not set(takes) & set(given):
            self.report((*key, takes[0]), "missing_key", f"A {config.type} template needs `{'` or `'.join(takes)}`.")
        elif config.type == "custom":
            if config.file:
                template = self._from_file(config.file, key)
            else:
                template = self._template(config.body or "", Mode.JSON, (*key, "body"))
            return Custom(template) if template else None
        elif config.type == "fields":
            lines = config.fields or {}
            return Fields({name: self._lines(line, (*key, "fields", name)) for name, line in lines.items()})
        elif config.type == "system":
            return self._system((config.path or "").removesuffix(".liquid"), key)
        return identity if config.type == "identity" else None

    def _system(self, path: str, key: Location) -> Renderer | None:
        if path not in system.REQUIRED_COLUMNS:
            message = f"There is no such template. {suggestion(path, system.REQUIRED_COLUMNS)}"
            self.report((*key, "path"), "unknown_template", message)
            return None
        return Custom(Template(system.source_of(path), Mode.JSON, self._label(key)), system.REQUIRED_COLUMNS[path])

    def _lines(self, given: object, at: Location) -> Lines:
        if isinstance(given, dict):
            return {name: self._lines(line, (*at, name)) for name, line in given.items()}
        if isinstance(given, list):
            return [self._lines(line, (*at, index)) for index, line in enumerate(given)]
        return self._value(to_text(given), at) or []

    def _value(self, source: str, at: Location) -> Template | None:
        # A line written as a YAML block ends in a line break that is no part of the value.
        return self._template(source.removesuffix("\n"), Mode.VALUE, at)

    def _line(self, source: str | None, mode: Mode, at: Location) -> Template | None:
        return self._template(source, mode, at) if source else None

    def _from_file(self, name: str, key: Location) -> Template | None:
        path = ((self.root / self.document.name).parent / name).resolve()
        if not path.is_relative_to(self.root):
            self.report((*key, "file"), "invalid_path", "A template file must be inside the workspace.")
            return None
        shown = path.relative_to(self.root).as_posix()
        try:
            return self._template(read_text(path, shown), Mode.JSON, (*key, "file"), shown)
        except DefinitionError as error:
            self.report((*key, "file"), "file_unreadable", f"{shown}: {error.problems[0].message}")
            return None

    def _label(self, at: Location) -> str:
        """A template's label. It stays the same if the text moves from `body` to `file`, or agents are reordered."""
        if at[0] == "lookups":
            return "/".join(map(str, at))
        is_context = at[0] == AGENTS
        parts = (AGENTS, self.declared.agents[int(at[1])].ai_agent_id, *at[4:]) if is_context else (at[0], *at[2:])
        return "/".join(map(str, parts))

    def _template(self, source: str, mode: Mode, at: Location, file: str | None = None) -> Template | None:
        try:
            template = Template(source, mode, self._label(at))
        except ExceptionGroup as group:
            errors = [error for error in group.exceptions if isinstance(error, TemplateError)]
        else:
            if not any(obstacle.startswith(("the `include`", "the `render`")) for obstacle in template.obstacles):
                return template
            offset = next(source.index(tag) for tag in ("include", "render") if tag in source)
            errors = [TemplateError("a template cannot reach other files; paste the text in", source, offset)]
        self.is_sound = False
        first_line = 1 if file else self.document.line((*at, "first line"))
        for error in sorted(errors, key=lambda error: error.line):
            problem = self.document.problem(Mistake(at, "invalid_template", str(error)))
            line = first_line + error.line - 1 if file or (*at, "first line") in self.document.lines else first_line
            self.document.problems.append(replace(problem, file=file or problem.file, line=line))
        return None
