"""The order in which sources load: those that write a dataset, before those that refer to it or look it up."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from rowcall.contracts.definitions.model import Mistake
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.mappings.mapping import Mapping


@dataclass(frozen=True)
class LoadOrder:
    """Which of a workspace's sources need which. It passes over mappings that did not compile."""

    sources: dict[str, Source]
    mappings: dict[str, Mapping]

    def sorted(self, chosen: Sequence[Source]) -> list[Source]:
        """The chosen sources, each after those that it needs. Sources whose relations need each other keep an order."""
        ids = {source.id for source in chosen}
        return [source for source in _needed_first(chosen, self.needs) if source.id in ids]

    def looked_up_by(self, source: Source) -> list[Source]:
        """The sources that this one's lookups read, directly or through their own lookups, in order."""
        return self.sorted(_needed_first(self._lookup_sources(source), self._lookup_sources))

    def cycles(self) -> Iterator[tuple[Mapping, Mistake]]:
        """Find the lookups whose dataset cannot load before the source that reads it."""
        for source in self.sources.values():
            uses = [(mapping, lookup) for mapping in self._of(source) for lookup in mapping.lookups]
            for mapping, lookup in uses:
                name = lookup.dataset.id
                for writer in self._writers({name}):
                    if writer is source:
                        reason = f"The source `{source.id}` both writes `{name}` and looks it up"
                    elif source in _needed_first([writer], self.needs):
                        reason = f"`{writer.id}` writes `{name}`, but needs a dataset that `{source.id}` loads first"
                    else:
                        continue
                    advice = f"Load `{name}` from a source of its own, which may have the same `path`."
                    message = f"{reason}, so no order of loading works. {advice}"
                    yield mapping, Mistake(("lookups", lookup.name, "dataset"), "lookup_cycle", message)

    def _of(self, source: Source) -> list[Mapping]:
        return [self.mappings[name] for name in source.mappings if name in self.mappings]

    def _writers(self, datasets: set[str]) -> list[Source]:
        sources = self.sources.values() if datasets else ()
        return [source for source in sources if any(mapping.dataset.id in datasets for mapping in self._of(source))]

    def _lookup_sources(self, source: Source) -> list[Source]:
        return self._writers({lookup.dataset.id for mapping in self._of(source) for lookup in mapping.lookups})

    def needs(self, source: Source) -> list[Source]:
        """The sources that write a dataset which this one refers to or looks up."""
        parents = {relation.dataset for mapping in self._of(source) for relation in mapping.dataset.relations}
        return self._writers(parents) + self._lookup_sources(source)


def _needed_first(sources: Iterable[Source], needs: Callable[[Source], list[Source]]) -> list[Source]:
    """These sources and all that they need, each after its needs. Unlike `graphlib`, it allows a circle."""
    seen: set[str] = set()

    def after_its_needs(source: Source) -> Iterator[Source]:
        if source.id not in seen:
            seen.add(source.id)
            for other in needs(source):
                yield from after_its_needs(other)
            yield source

    return [ordered for source in sources for ordered in after_its_needs(source)]
