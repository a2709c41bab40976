"""Random steps. Each is taken in the model as it is drawn, and names the command that takes it in a real warehouse."""

from collections import Counter
from datetime import timedelta
from functools import partial
from itertools import count, pairwise
from random import Random
from typing import NamedTuple

from tests.support.model.definitions import DATASETS, DESCRIBING, ENTITY_FIELDS, SOURCES, path_of
from tests.support.model.draws import CONTACTS, DAYS, DOCTORS, PEOPLE, TANGLED, Draws, midnight, visit_keys
from tests.support.model.entities import MERGE, SPLIT
from tests.support.model.files import ACCEPTED, REVERTED, File
from tests.support.model.warehouse import Model

OPENING = ["full", "full", "crm", "orders"]
ROUND = [
    *("full", "timed", "timed", "timed", "changes", "changes", "events", "events", "orders"),
    *("fix value", "fix key", "fix identifier", "replay", "reject again"),
    *("merge", "split", "erase visit", "erase order", "erase entity"),
    *("revert", "revert", "restore", "resend", "reload", "parts", "parts", "parts", "complete"),
]
LATER_ROUND = [*ROUND, "full", "full", "changes", "crm", "orders", "fix name", "fix filter", "replay"]
LATER_ROUND += ["revert", "restore", "restore", "resend", "resend", "move orders", "parts", "parts", "complete"]
PREFER_AFTER = (4, 16, 27, 45, 60)
"""The numbers of steps after which `identity.prefer` is drawn anew."""
DOCTORS_AFTER = {7: MERGE, 13: "erase", 24: SPLIT, 40: MERGE, 52: "erase"}
"""What happens to the providers after these numbers of steps."""
VISIT_SOURCES = [name for name, source in SOURCES.items() if "visit" in source.mappings]
ORDINARY = range(len(TANGLED), PEOPLE)


class Step(NamedTuple):
    command: tuple[str | File, ...]
    """A file stands for the id of the batch that loaded it."""
    file: File | None = None
    counts: dict | None = None
    """Each mapping's counts, where the model knows them."""
    erased_keys: frozenset[str] = frozenset()


class Steps:
    """Draws the steps of one seed. A method that draws a step returns None if there is nothing to take it on."""

    def __init__(self, seed):
        self.random, self.model = Random(seed), Model()
        self.draws = Draws(self.random, Random(f"providers {seed}"))
        self.rankings = Random(f"prefer {seed}")
        self.seen = Counter()
        """The kinds of step that were drawn, and what they brought about."""
        self.kinds = {
            **{source: partial(self._ingest, source) for source in SOURCES},
            "parts": self._part,
            "complete": self._complete,
            "fix value": partial(self._fix, ["scales_values"], [*VISIT_SOURCES, "orders"]),
            "fix key": partial(self._fix, ["upcases_keys"], [*VISIT_SOURCES, "orders"]),
            "fix identifier": partial(self._fix, ["drops_member", "drops_email"], VISIT_SOURCES),
            "fix name": partial(self._fix, ["drops_last_name"], VISIT_SOURCES),
            "fix filter": partial(self._fix, ["filters_sevens"], [*VISIT_SOURCES, "orders"]),
            "revert": self._revert,
            "restore": self._restore,
            "resend": self._resend,
            "reload": self._reload,
            "move orders": partial(self._reload, "order", "moves_orders"),
            "replay": self._replay,
            "reject again": self._reject_again,
            "merge": self._merge,
            "split": self._split,
            "erase visit": self._erase_visit,
            "erase order": lambda: self._erase_key("orders", list(self.model.values("order"))),
            "erase entity": self._erase_entity,
        }

    def draw(self, rounds):
        """Yields each kind and step. The kinds of a round are shuffled, and one that is not yet possible waits."""
        waiting, taken = list(OPENING), count(1)
        for kinds in [ROUND, *[LATER_ROUND] * (rounds - 1)]:
            waiting += self.random.sample(kinds, len(kinds))
        while drawn := next(((kind, step) for kind in waiting if (step := self.kinds[kind]())), None):
            waiting.remove(drawn[0])
            self._note_what_is_covered(*drawn)
            yield drawn
            if (number := next(taken)) in DOCTORS_AFTER and (step := self._change_doctors(DOCTORS_AFTER[number])):
                self._note_what_is_covered(*(drawn := (f"{DOCTORS_AFTER[number]} provider", step)))
                yield drawn
            if number in PREFER_AFTER:
                self._note_what_is_covered(*(drawn := ("prefer", self._prefer())))
                yield drawn

    def _note_what_is_covered(self, kind, step):
        model, visits, items = self.model, self.model.timelines("visit"), self.model.timelines("item")
        entities = model.entities()
        self.seen.update([kind, *(outcome for counts in (step.counts or {}).values() for outcome in counts)])
        self.seen += {
            "removal by snapshot": any(event.line is None for key in visits.keys() for event in visits.versions(key)),
            "removal by parent": any(event.line is None for key in items.keys() for event in items.versions(key)),
            "unknown key": any(row.key is None for row in visits.rows + items.rows),
            "kept result": any(file.rows[at].status == ACCEPTED for file in model.standing for at in file.rejected),
            "shared identifier": bool(entities.shared),
            "chain against a guard": bool(entities.undecided),
            "other provider alone": any(
                one.content and other.content and one.content[:2] == other.content[:2]
                for key in visits.keys()
                for one, other in pairwise(visits.versions(key))
            ),
            "preferred source": entities.fields != model.entities(prefer={}).fields,
        }

    def _change_doctors(self, kind):
        """Merges or splits the first two doctors, or erases another."""
        entities, pair = self.model.entities(), ("doctor:D0", "doctor:D1")
        if kind != "erase":
            holders = set(map(entities.holding, pair))
            if None in holders or len(holders) != (2 if kind == MERGE else 1):
                return None
            self.model.rules[pair] = kind
            return Step(rule_command(kind, pair))
        doctor = next(filter(entities.holding, (f"doctor:D{number}" for number in range(2, DOCTORS))), None)
        if doctor is None:
            return None
        self.model.erased_identifiers.update(entities.holding(doctor))
        self.model.drop_rejections_of_erased()
        self.model.note_erasure()
        return Step(("erase", "--entity", doctor, "--yes"))

    def _prefer(self):
        """Ranks some sources for every field, and others before them for one or two."""
        random = self.rankings
        names = ["*", *random.sample(ENTITY_FIELDS, random.randint(1, 2))]
        self.model.prefer = {name: random.sample(DESCRIBING, random.randint(1, 4)) for name in names}
        return Step(("ingest",))

    def _ingest(self, source):
        day, arrival = self._day(source), len(self.model.files)
        if day is None:
            return None
        name = path_of(SOURCES[source].path, midnight(day)).replace("*", f"{arrival:03}")
        date = midnight(day) if SOURCES[source].is_dated else None
        file = File(source, name, date, arrival, self._lines(source, day))
        return Step(("ingest",), file, self.model.ingest(file))

    def _part(self):
        """Half of a snapshot. Its dates come in any order, and a half may come after the marker."""
        source, names = SOURCES["parts"], {file.name for file in self.model.files}
        dates = {day: midnight(day) + timedelta(hours=6) for day in (2, 3, 4)}
        halves = {
            path_of(source.path, date).replace("*", str(half)): (day, half)
            for day, date in dates.items()
            for half in (0, 1)
        }
        if names.issuperset(halves):
            return None
        day, half = halves[name := self.random.choice(sorted(halves.keys() - names))]
        lines = [cells for cells in self._lines("parts", day) if int((cells["id"] or cells["ref"])[1:]) % 2 == half]
        file = File("parts", name, dates[day], len(self.model.files), lines)
        self.seen["late part"] += file.date in self.model.complete
        return Step(("ingest",), file, self.model.ingest(file))

    def _complete(self):
        if not (dates := {file.date for file in self.model.standing if file.source == "parts"} - self.model.complete):
            return None
        self.model.complete.add(max(dates))
        return Step(("ingest",))

    def _lines(self, source, day):
        erased = {person for person in ORDINARY if f"patient:P{person}" in self.model.erased_identifiers}
        return self.draws.lines(source, day, erased)

    def _resend(self):
        """A dated file comes again, with most of its lines and a few others."""
        old = self.random.choice([file for file in self.model.files if file.date])
        others = self._lines(old.source, min((old.date - midnight(0)).days + 1, DAYS - 1))
        lines = [cells for cells in old.lines[1:] if self.random.random() < 0.8]
        if SOURCES[old.source].mode == "snapshot":
            # Each key once, at the time that it had.
            lines = [cells | {"v": "3"} if self.random.random() < 0.2 else cells for cells in lines]
        else:
            lines += others[:3]
        if not lines or lines == self.model.of_path(old)[-1].lines:
            return None
        file = File(old.source, old.name, old.date, len(self.model.files), lines)
        return Step(("ingest",), file, self.model.ingest(file))

    def _can_turn(self, file):
        return not any(other.is_forgotten for other in self.model.of_path(file))

    def _revert(self):
        files = [file for file in self.model.files if file.state != REVERTED and self._can_turn(file)]
        file = self.random.choice(files + [file for file in files if len(self.model.of_path(file)) > 1])
        self.model.revert(file)
        return Step(("batches", "revert", file))

    def _restore(self):
        if not (files := [file for file in self.model.files if file.state == REVERTED and self._can_turn(file)]):
            return None
        self.model.restore(file := self.random.choice(files))
        return Step(("batches", "restore", file))

    def _reload(self, mapping=None, fix=None):
        mapping, fix = (
            mapping or self.random.choice(list(DATASETS)),
            fix or self.random.choice(["scales_values", "upcases_keys", "reads_x"]),
        )
        self.model.fixes = self.model.fixes._replace(**{fix: not getattr(self.model.fixes, fix)})
        self.model.reload(mapping, is_made_anew=fix == "moves_orders")
        return Step(("reload", DATASETS[mapping]))

    def _day(self, source):
        """A day that the source has no file for: one soon after its newest, or one that it passed over."""
        taken = {file.date for file in self.model.files if file.source == source}
        newest = max((day for day in range(DAYS) if midnight(day) in taken), default=0)
        late = [day for day in range(newest) if midnight(day) not in taken]
        if late and self.random.random() < 0.4:
            self.seen[f"late {SOURCES[source].mode}"] += 1
            return self.random.choice(late)
        day = newest + self.random.choice([1, 2])
        return day if day < DAYS else None

    def _fix(self, names, sources):
        name = self.random.choice(names)
        return self._backfill(sources, **{name: not getattr(self.model.fixes, name)})

    def _reject_again(self):
        """Takes back the fix for bad values, so that a backfill rejects rows which had landed."""
        landed = [row for row in self.model.rows() if row.status == ACCEPTED and row.value in (9, 900)]
        return self._backfill({row.source for row in landed}, reads_x=False)

    def _backfill(self, sources, **fixes):
        """Changes the mappings, and backfills some of the dates of one of the `sources`."""
        files = [file for file in self.model.standing if file.source in sources]
        if not files:
            return None
        file = self.random.choice(files)
        time = file.date or self.random.choice(list(file.rows)).time
        day = (time - midnight(0)).days
        first, last = (midnight(day + sign * self.random.choice([0, 2, DAYS])).date() for sign in (-1, 1))
        self.model.fixes = self.model.fixes._replace(**fixes)
        self.model.backfill(file.source, first, last)
        return Step(("backfill", file.source, "--from", str(first), "--to", str(last)))

    def _replay(self):
        if not self.model.open_rejections():
            return None
        fixes = self.model.fixes
        self.model.fixes = fixes._replace(reads_x=True, reads_ref=fixes.reads_ref or self.random.random() < 0.5)
        self.model.replay()
        return Step(("rejects", "replay"))

    def _pairs(self):
        """The pairs that a rule may name, each with whether it is one entity now.

        Two patients are paired only if neither has a contact, so that a rule means the same whenever it is made.
        """
        pairs = [(f"patient:P{person}", f"crm:C{person}") for person in ORDINARY if person in CONTACTS]
        pairs += [("patient:P9", "patient:P12"), ("patient:P10", "patient:P11")]
        entities = self.model.entities()
        holders = {pair: set(map(entities.holding, pair)) for pair in pairs}
        return {pair: len(holding) == 1 for pair, holding in holders.items() if None not in holding}

    def _merge(self):
        return self._rule(MERGE, [pair for pair, is_one in self._pairs().items() if not is_one])

    def _split(self):
        return self._rule(SPLIT, [pair for pair, is_one in self._pairs().items() if is_one])

    def _rule(self, kind, pairs):
        if not pairs:
            return None
        pair = self.random.choice([pair for pair in pairs if pair in self.model.rules] * 2 + pairs)
        self.model.rules[pair] = kind
        return Step(rule_command(kind, pair))

    def _erase_visit(self):
        """Erases a visit of someone who has another, so that the entity stays."""
        live = self.model.values("visit").keys()
        visits = [sorted(live & visit_keys(person)) for person in ORDINARY]
        return self._erase_key("visits", [key for own in visits if len(own) > 1 for key in own])

    def _erase_key(self, dataset, keys):
        if not keys:
            return None
        key = self.random.choice(keys)
        self.model.erased_keys.add(key)
        self.model.note_erasure()
        return Step(("erase", dataset, key, "--yes"), erased_keys=frozenset([key]))

    def _erase_entity(self):
        """Erases someone whom no rule names, and whose entity holds no household's id."""
        entities, ruled = self.model.entities(), set().union(*self.model.rules)
        people = {
            person: identifiers
            for person in ORDINARY
            if (identifiers := entities.holding(f"patient:P{person}"))
            and not any(name in ruled or name.startswith("member:H") for name in identifiers)
        }
        if not people:
            return None
        person = self.random.choice(list(people))
        self.model.erased_identifiers.update(people[person])
        self.model.note_erasure()
        return Step(("erase", "--entity", f"patient:P{person}", "--yes"), erased_keys=frozenset(visit_keys(person)))


def rule_command(kind, pair):
    return ("entity", "merge", *pair) if kind == MERGE else ("entity", "split", pair[0])
