"""A mapping's lookups, and what a template's paths under `lookup` read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.liquid.analysis import LOOKUP, Path
from rowcall.contracts.liquid.template import Template


@dataclass(frozen=True)
class Lookup:
    """One lookup: the dataset that it reads, and a template for each field of that dataset's key."""

    name: str
    dataset: Dataset
    keys: tuple[Template, ...]
    is_required: bool

    @property
    def key_reads(self) -> set[Path]:
        return {path for template in self.keys for path in template.analysis.everything.reads}

    def is_in(self, reads: Iterable[Path]) -> bool:
        return any(_overlaps(path, (LOOKUP, self.name)) for path in reads)

    def fields_in(self, reads: Iterable[Path]) -> list[Field]:
        """The fields that these paths read. A path to the whole record reads them all."""
        paths = [path for path in reads if path[0] == LOOKUP]
        fields = self.dataset.fields
        return [field for field in fields if any(_overlaps(path, (LOOKUP, self.name, field.name)) for path in paths)]


def _overlaps(one: Path, other: Path) -> bool:
    return one[: len(other)] == other[: len(one)]


@dataclass(frozen=True)
class Lookups:
    """A mapping's lookups in the order of its file. A key may read the lookups before it."""

    ordered: tuple[Lookup, ...] = ()

    def __iter__(self) -> Iterator[Lookup]:
        return iter(self.ordered)

    def __len__(self) -> int:
        return len(self.ordered)

    def behind(self, reads: Iterable[Path]) -> list[Lookup]:
        """The lookups that these paths read, and those that their keys read in turn."""
        paths, lookups = set(reads), []
        for lookup in reversed(self.ordered):
            if lookup.is_in(paths):
                lookups.append(lookup)
                paths |= lookup.key_reads
        return lookups[::-1]

    def in_row(self, reads: Iterable[Path]) -> set[Path]:
        """These paths, with those under `lookup` replaced by the paths in the row that the keys are made from."""
        paths = set(reads)
        paths.update(*(lookup.key_reads for lookup in self.behind(paths)))
        return {path for path in paths if path[0] != LOOKUP}

    def fields_in(self, reads: Iterable[Path]) -> list[tuple[Lookup, Field]]:
        paths = set(reads)
        return [(lookup, field) for lookup in self for field in lookup.fields_in(paths)]

    def restricted_in(self, reads: Iterable[Path]) -> list[tuple[Lookup, Field]]:
        """The restricted fields that these paths reveal. A record that was found by a restricted value reveals it."""
        paths = set(reads)
        paths.update(*(lookup.key_reads for lookup in self.behind(paths)))
        return [(lookup, field) for lookup, field in self.fields_in(paths) if field.is_restricted]
