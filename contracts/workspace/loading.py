"""Reads and checks all the definitions in a workspace's folder, and reports every mistake at once."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from rowcall.contracts.checks import templates
from rowcall.contracts.checks.datasets import check_adapters, check_dataset, check_paths, check_relations
from rowcall.contracts.checks.mappings import check_mapping
from rowcall.contracts.checks.preference import check_preference, preference_warnings
from rowcall.contracts.checks.sources import check_source
from rowcall.contracts.definitions.adapters import Adapter
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.document import Document
from rowcall.contracts.definitions.entities import LEGAL_ENTITIES, EntitiesFile, EntityDataset, entity_dataset
from rowcall.contracts.definitions.mapping import MappingFile
from rowcall.contracts.definitions.model import Mistake
from rowcall.contracts.definitions.settings import Settings
from rowcall.contracts.definitions.source import UPLOAD, Source, upload_source
from rowcall.contracts.errors import DefinitionError, Problem, UsageError, suggestion
from rowcall.contracts.interfaces import INTERFACES_FOLDER, TYPES_FOLDER
from rowcall.contracts.interfaces.registry import Registry
from rowcall.contracts.mappings.compiler import MappingCompiler, identity_mapping
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.contracts.packs import LOCK_FILE
from rowcall.contracts.parsing.zones import zone_names
from rowcall.contracts.workspace.load_order import LoadOrder

if TYPE_CHECKING:
    from rowcall.contracts.definitions.agent import Agent

SETTINGS_FILE = "rowcall.yaml"
YAML_FOLDERS = ("datasets", "mappings", "sources", "agents")
_MARKS = (SETTINGS_FILE, *YAML_FOLDERS, INTERFACES_FOLDER, TYPES_FOLDER, LOCK_FILE)


@dataclass
class Definitions:
    """Everything that a workspace defines, by id."""

    root: Path
    settings: Settings
    datasets: dict[str, Dataset] = field(default_factory=dict)
    mappings: dict[str, Mapping] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    agents: dict[str, "Agent"] = field(default_factory=dict)
    entity_adapters: list[Adapter] = field(default_factory=list)
    interfaces: Registry = field(default_factory=Registry)
    template_mistakes: list[Problem] = field(default_factory=list)
    """Mistakes in templates, which fail `check` but do not stop a load."""
    warnings: list[Problem] = field(default_factory=list)
    documents: dict[str, Document] = field(default_factory=dict)
    """By folder and id, as in `datasets/orders`."""

    @property
    def tables(self) -> dict[str, Dataset]:
        """The declared datasets, and the built-in ones that some mapping writes."""
        written = {mapping.dataset.id: mapping.dataset for mapping in self.mappings.values()}
        return {name: dataset for name, dataset in (self.datasets | written).items() if name != LEGAL_ENTITY}

    @property
    def entities(self) -> EntityDataset:
        return entity_dataset(self.settings.identity, self.entity_adapters)

    @property
    def served(self) -> dict[str, Dataset]:
        """All that may have adapters and a read contract: the `tables`, and the entities."""
        return self.tables | {LEGAL_ENTITIES: self.entities}

    @property
    def load_order(self) -> LoadOrder:
        return LoadOrder(self.sources, self.mappings)

    def written_by(self, source: Source) -> set[str]:
        return {self.mappings[name].dataset.id for name in source.mappings}

    def problem(self, dataset: str, mistake: Mistake) -> Problem:
        """A mistake in a dataset, with its file and line. A built-in dataset has neither."""
        document = self.documents.get(f"datasets/{dataset}")
        return document.problem(mistake) if document else Problem(mistake.code, mistake.message)

    def source(self, name: str) -> Source:
        if name.startswith(UPLOAD):
            return upload_source(self.dataset(name.removeprefix(UPLOAD)).id)
        return self.sources[_known("source", name, list(self.sources))]

    def mapping(self, name: str) -> Mapping:
        return self.mappings[_known("mapping", name, list(self.mappings))]

    def dataset(self, name: str) -> Dataset:
        return self.tables[_known("dataset", name, list(self.tables))]


def _known(kind: str, name: str, names: list[str]) -> str:
    if name not in names:
        raise UsageError.of(f"unknown_{kind}", f"There is no {kind} `{name}`. {suggestion(name, names)}")
    return name


def read_settings(root: Path) -> Settings:
    """Read `rowcall.yaml` alone, for commands that must work while other definitions are broken."""
    document, settings = _settings(root)
    if document.problems:
        raise DefinitionError(*document.problems)
    return settings


def read_definitions(root: Path) -> Definitions:
    """Read and check the definitions. Unlike `load_definitions`, it does not wait while a pack changes the files."""
    document, settings = _settings(root)
    loaded = Definitions(root, settings, documents={"rowcall": document})
    datasets = _load_datasets(loaded)
    _load_interfaces(loaded)
    mapping_ids = _load_mappings(loaded, datasets)
    _load_sources(loaded, mapping_ids)
    _check_preference(loaded)
    _review(loaded)
    problems = [problem for document in loaded.documents.values() for problem in document.problems]
    if problems:
        problems += loaded.template_mistakes
        raise DefinitionError(*sorted(problems, key=lambda problem: (problem.file or "", problem.line or 0)))
    return loaded


def require_workspace(root: Path) -> None:
    if not any((root / name).exists() for name in _MARKS):
        message = f"{root} is not a workspace. Run `rowcall init`, or name one with `-C DIR`."
        raise UsageError.of("no_workspace", message)


def _settings(root: Path) -> tuple[Document, Settings]:
    require_workspace(root)
    path = root / SETTINGS_FILE
    document = Document.read(path, SETTINGS_FILE) if path.exists() else Document(SETTINGS_FILE, {})
    settings = document.parse(Settings) or Settings()
    if settings.timezone not in zone_names():
        close = suggestion(settings.timezone, sorted(zone_names()))
        advice = close if close.startswith("Did") else "Write a name such as America/New_York."
        document.report(Mistake(("timezone",), "invalid_value", f"Unknown time zone. {advice}"))
    return document, settings


def _documents(loaded: Definitions, folder: str) -> Iterator[tuple[str, Document]]:
    for path in sorted((loaded.root / folder).glob("[!.]*")):
        if path.suffix.lower() not in (".yaml", ".yml"):
            continue
        if twin := loaded.documents.get(f"{folder}/{path.stem}"):
            twin.report(Mistake((), "duplicate_id", f"{path.name} has the same id; keep one of the two files."))
            continue
        loaded.documents[f"{folder}/{path.stem}"] = document = Document.read(path, f"{folder}/{path.name}")
        yield path.stem, document


def _load_datasets(loaded: Definitions) -> dict[str, Dataset | None]:
    documents, files = dict(_documents(loaded, "datasets")), dict[str, object]()
    if (document := documents.pop(LEGAL_ENTITIES, None)) and (entities := document.parse(EntitiesFile)):
        loaded.entity_adapters = entities.adapters
        document.report(*check_adapters(loaded.entities), *check_paths(loaded.entities, files))
    declared = {name: document.parse(Dataset, name) for name, document in documents.items()}
    if (loaded.root / TYPES_FOLDER).exists():
        from rowcall.contracts.interfaces.loading import load_types

        declared |= load_types(loaded.root, loaded.documents, loaded.warnings)
    for name, dataset in declared.items():
        if dataset is None:
            continue
        mistakes = list(check_dataset(dataset, [other for other in declared if other != name]))
        mistakes += check_paths(dataset, files)
        loaded.documents[f"datasets/{name}"].report(*mistakes)
        if not mistakes:
            loaded.datasets[name], loaded.mappings[name] = dataset, identity_mapping(dataset)
    sound = {name: loaded.datasets.get(name) for name in declared}
    for name, dataset in loaded.datasets.items():
        loaded.documents[f"datasets/{name}"].report(*check_relations(dataset, sound))
    return sound


def _load_interfaces(loaded: Definitions) -> None:
    if (loaded.root / INTERFACES_FOLDER).exists() or any(dataset.implements for dataset in loaded.datasets.values()):
        from rowcall.contracts.interfaces.loading import load_interfaces

        loaded.interfaces = load_interfaces(loaded.root, loaded.datasets, loaded.documents)


def _load_agents(loaded: Definitions) -> dict[str, "Agent | None"]:
    documents = dict(_documents(loaded, "agents"))
    for name, document in documents.items():
        from rowcall.contracts.definitions.agent import Agent, check_agent

        if agent := document.parse(Agent, name):
            mistakes = list(check_agent(agent))
            document.report(*mistakes)
            if not mistakes:
                loaded.agents[name] = agent
    return {name: loaded.agents.get(name) for name in documents}


def _load_mappings(loaded: Definitions, datasets: dict[str, Dataset | None]) -> list[str]:
    agents, ids = _load_agents(loaded), list(datasets)
    for name, document in _documents(loaded, "mappings"):
        ids.append(name)
        if name in datasets:
            message = f"`{name}` is the id of that dataset's read-only identity mapping. Rename this file."
            document.report(Mistake((), "reserved_id", message))
        declared = document.parse(MappingFile, name)
        if declared and (mapping := MappingCompiler(loaded.root, document, declared).compile(datasets, agents)):
            mistakes = dict.fromkeys(check_mapping(mapping))
            document.report(*mistakes)
            if not mistakes:
                loaded.mappings[name] = mapping
    return ids


def _load_sources(loaded: Definitions, mapping_ids: list[str]) -> None:
    for name, document in _documents(loaded, "sources"):
        if source := document.parse(Source, name):
            document.report(*check_source(source, mapping_ids, loaded.mappings))
            loaded.sources[name] = source
    for mapping, mistake in loaded.load_order.cycles():
        loaded.documents[f"mappings/{mapping.id}"].report(mistake)


def _check_preference(loaded: Definitions) -> None:
    identity, document = loaded.settings.identity, loaded.documents["rowcall"]
    declared = [name.removeprefix("sources/") for name in loaded.documents if name.startswith("sources/")]
    document.report(*check_preference(identity, declared))
    describing = {name for name, mapping in loaded.mappings.items() if mapping.has_subject}
    silent = [name for name, source in loaded.sources.items() if describing.isdisjoint(source.mappings)]
    loaded.warnings += map(document.problem, preference_warnings(identity, silent))


def _review(loaded: Definitions) -> None:
    """Collect the template mistakes and the warnings, neither of which stops a load."""
    names: set[str] = set()
    for name, mapping in loaded.mappings.items():
        if document := loaded.documents.get(f"mappings/{name}"):
            loaded.template_mistakes += map(document.problem, dict.fromkeys(templates.check_templates(mapping)))
            loaded.warnings += map(document.problem, templates.template_warnings(mapping))
            if mapping.declared.name in names:
                mistake = Mistake(("name",), "duplicate_name", "Another mapping has this name.")
                loaded.warnings.append(document.problem(mistake))
            names.add(mapping.declared.name or name)
    listed = [(source, name) for source in loaded.sources.values() for name in source.mappings]
    pairs = [(source, loaded.mappings[name]) for source, name in listed if name in loaded.mappings]
    for mapping, is_sure, mistake in templates.check_against_sources(pairs):
        problems = loaded.template_mistakes if is_sure else loaded.warnings
        problems.append(loaded.documents[f"mappings/{mapping.id}"].problem(mistake))
