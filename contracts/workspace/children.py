"""Finds which datasets hold another's children: what `for_each` makes of the same rows, with a `parent_key`."""

from collections.abc import Iterator
from itertools import permutations

from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.workspace.loading import Definitions


def parents_and_children(definitions: Definitions) -> Iterator[tuple[Dataset, Dataset]]:
    for source in definitions.sources.values():
        for parent, child in permutations((definitions.mappings[name] for name in source.mappings), 2):
            if parent.is_parent_of(child):
                yield parent.dataset, child.dataset


def children_elsewhere(definitions: Definitions, source: Source) -> dict[str, list[Dataset]]:
    """By each dataset that the source writes, the datasets of its children that the source does not."""
    written = {definitions.mapping(name).dataset.id for name in source.mappings}
    children: dict[str, dict[str, Dataset]] = {}
    for parent, child in parents_and_children(definitions):
        if parent.id in written and child.id not in written:
            children.setdefault(parent.id, {})[child.id] = child
    return {parent: list(datasets.values()) for parent, datasets in children.items()}
