"""The model of a warehouse. It stores files, rules and erasures, and works all else out afresh on each question."""

from dataclasses import dataclass, field
from datetime import datetime
from itertools import zip_longest

from tests.support.model.definitions import DATASETS, SOURCES, Fixes
from tests.support.model.entities import find_entities
from tests.support.model.files import ACCEPTED, CORRECTED, REVERTED, STANDING, File
from tests.support.model.records import Timelines, outcomes
from tests.support.model.state import UNDECIDED, CsvRow, Record, State, Version


@dataclass
class Model:
    fixes: Fixes = field(default_factory=Fixes)
    files: list[File] = field(default_factory=list)
    complete: set[datetime] = field(default_factory=set)
    """The dates of the snapshots in parts that have their marker."""
    rules: dict[tuple[str, str], str] = field(default_factory=dict)
    prefer: dict[str, list[str]] = field(default_factory=dict)
    erased_keys: set[str] = field(default_factory=set)
    """No two datasets have a key in common."""
    erased_identifiers: set[str] = field(default_factory=set)
    upcasings: set[bool] = field(default_factory=set)
    """Each value that the fix `upcases_keys` has had."""
    upcasings_at_erasure: frozenset[bool] = frozenset()

    def note_erasure(self):
        self.upcasings_at_erasure = frozenset(self.upcasings)

    def _kept_out(self):
        """The ids, as files write them, that a template from before the last erasure makes an erased key of."""
        self.upcasings.add(self.fixes.upcases_keys)
        written = {spelling for key in self.erased_keys for spelling in (key, key.lower())}
        return {
            id
            for id in written
            for upcases in self.upcasings_at_erasure
            if (id.upper() if upcases else id) in self.erased_keys
        }

    @property
    def standing(self):
        return [file for file in self.files if file.state == STANDING]

    def ingest(self, file):
        """Returns each mapping's counts, or None for a snapshot or a correction."""
        before = {mapping: self.timelines(mapping) for mapping in SOURCES[file.source].mappings}
        file.map(self.fixes, self._kept_out())
        self.files.append(file)
        self.drop_rejections_of_erased()
        self._set_state(file, STANDING)
        if SOURCES[file.source].mode == "snapshot" or len(self.of_path(file)) > 1:
            return None
        return {mapping: outcomes(file, old, self.timelines(mapping)) for mapping, old in before.items()}

    def of_path(self, file):
        return [other for other in self.files if other.name == file.name]

    def revert(self, file):
        self._set_state(file, REVERTED)

    def restore(self, file):
        self._set_state(file, STANDING)

    def _set_state(self, file, state):
        """Of a path's contents that are not reverted, the last stands."""
        file.state = state
        kept = [other for other in self.of_path(file) if other.state != REVERTED]
        for other in kept:
            other.state = STANDING if other is kept[-1] else CORRECTED

    def reload(self, mapping, is_made_anew):
        for file in self.files:
            if mapping in SOURCES[file.source].mappings and file.state == STANDING:
                file.map_afresh(mapping, self.fixes, self._kept_out())
            elif mapping in SOURCES[file.source].mappings:
                file.is_forgotten |= is_made_anew
        self.drop_rejections_of_erased()

    def backfill(self, source, first, last):
        def is_wanted(position):
            return first <= (position.file_date if SOURCES[source].is_dated else position.time).date() <= last

        for file in self.standing:
            if file.source == source:
                file.map(self.fixes, self._kept_out(), is_wanted)
        self.drop_rejections_of_erased()

    def replay(self):
        for file in self.standing:
            file.map(self.fixes, self._kept_out(), file.rejected.__contains__)

    def is_erased(self, row):
        """An item is erased with its order."""
        parent = self._order_of(row) if row.mapping == "item" else None
        return bool(self.erased_keys & {row.key, parent} or self.erased_identifiers.intersection(row.identifiers))

    def names_erased(self, row):
        return not self.erased_identifiers.isdisjoint(row.provider)

    def drop_rejections_of_erased(self):
        """No rejection keeps the text of a line that names an erased provider, so no replay lands that row."""
        for file in self.files:
            file.rejected = {position for position in file.rejected if not self.names_erased(file.rows[position])}

    def _order_of(self, item):
        return self.files[item.position.arrival].lines[item.position.line - 1]["id"]

    def rows(self):
        rows = (row for file in self.standing for row in file.rows.values() if not self.is_erased(row))
        return [row._replace(provider=()) if self.names_erased(row) else row for row in rows]

    def timelines(self, mapping):
        return Timelines(mapping, self.standing, self.rows(), self.complete)

    def entities(self, prefer=None):
        accepted = [row for row in self.rows() if row.status == ACCEPTED]
        rows = [row for row in (*accepted, *(row.about_provider() for row in accepted)) if row.subject]
        return find_entities(rows, self.rules, self.prefer if prefer is None else prefer)

    def open_rejections(self):
        rejected = [(file.name, file.rows[position]) for file in self.standing for position in file.rejected]
        return [(name, row.position.line, row.mapping) for name, row in rejected if not self.is_erased(row)]

    def values(self, mapping, **as_of):
        """The value of each live key."""
        timelines = self.timelines(mapping)
        return {key: content[0] for key in timelines.keys() if (content := timelines.content(key, **as_of))}

    def state(self):
        entities = self.entities()
        history = [version for mapping in DATASETS for version in self._history(mapping, entities)]
        live = [version for version in history if version.valid_to is None]
        return State(
            records=[Record(row.dataset, row.key, row.value, row.valid_from, row.entity, row.provider) for row in live],
            history=history,
            entities=list(entities.fields.items()),
            csv_rows=[CsvRow(row.dataset, row.key, row.value, row.entity, row.provider) for row in live],
        )

    def _history(self, mapping, entities):
        timelines = self.timelines(mapping)
        for key in timelines.keys():
            versions = timelines.versions(key)
            for event, following in zip_longest(versions, versions[1:]):
                value, subject, provider = event.content or (None, None, None)
                end = event.time if event.content is None else following and following.time
                entity = UNDECIDED if subject in entities.undecided else entities.holding(subject)
                named = (entity, entities.holding(provider))
                yield Version(DATASETS[mapping], key, event.time, end, value, event.line, event.record_type, *named)
