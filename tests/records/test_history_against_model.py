"""Random loads, fixes, reverts, reloads, rules, rankings, erasures and kills leave what a model and a fresh warehouse hold.

`ROWCALL_MODEL_SEEDS=1-20` or `=3,8` runs further seeds. A failure prints the steps so far, and the workspace's folder.
"""

import logging
import os
import shutil
from collections import Counter
from datetime import timedelta
from itertools import count, groupby, product
from random import Random
from typing import NamedTuple

import pytest

from rowcall import RowcallError
from tests.support.model import killing
from tests.support.model.definitions import DATASETS, ENTITY_FIELDS, SOURCES, Fixes, declare, file_text, path_of
from tests.support.model.draws import DAYS, midnight
from tests.support.model.entities import MERGE
from tests.support.model.state import State, read_state
from tests.support.model.steps import LATER_ROUND, OPENING, ROUND, Steps, rule_command
from tests.support.receiver import receiving
from tests.support.space import nonzero

OUTCOMES = ("filtered", "rejected", "created", "updated", "deleted", "unchanged", "stale")
EFFECTS = (
    *("late snapshot", "late changes", "late part", "removal by snapshot", "removal by parent"),
    *("unknown key", "kept result", "shared identifier", "chain against a guard", "preferred source"),
    *("other provider alone", "merge provider", "split provider", "erase provider"),
)
PUBLISHED = ("visit", "item")


class Variant(NamedTuple):
    seed: int
    engine: str
    storage: str
    fixtures: tuple[str, ...]
    rounds: int = 2
    kill_every: int = 7
    fresh_every: int = 25

    def case(self, *marks):
        name = "-".join([f"seed{self.seed}", self.engine, self.storage, *self.fixtures])
        return pytest.param(self.engine, self, id=name, marks=marks)


VARIANTS = [
    Variant(7, "duckdb", "records", (), rounds=1, fresh_every=1),
    Variant(3, "duckdb", "table", ("noted_lines", "small_blocks")),
    Variant(4, "postgres", "records", ("noted_lines",)),
    Variant(17, "postgres", "table", (), rounds=1),
    Variant(2, "duckdb", "table", ("noted_lines",), rounds=1, kill_every=9, fresh_every=12),
]


def further_variants():
    """A seed always gets the same engine, storage and fixtures."""
    fixtures = [("noted_lines",), (), ("noted_lines", "small_blocks")]
    choices = list(product(fixtures, ("table", "records"), ("duckdb", "postgres")))
    for part in filter(None, os.environ.get("ROWCALL_MODEL_SEEDS", "").split(",")):
        first, _, last = part.partition("-")
        for seed in range(int(first), int(last or first) + 1):
            yield Variant(seed, *reversed(choices[seed % len(choices)]), fresh_every=10)


def assert_same(what, actual, expected):
    """Compares two collections in any order, and shows only the rows that differ."""
    actual, expected = Counter(actual), Counter(expected)
    sides = {"unexpected": actual - expected, "missing": expected - actual}
    lines = [f"{side}: {row}" for side, rows in sides.items() for row in sorted(rows.elements(), key=repr)]
    if lines:
        raise AssertionError("\n".join([f"{what} differ", *lines]))


class Trial:
    """A real warehouse that is taken through the model's steps."""

    def __init__(self, new_space, variant, receiver, model):
        self.new_space, self.variant, self.receiver, self.model = new_space, variant, receiver, model
        self.space, self.random = new_space(), Random(variant.seed)
        self.points = {}
        """How many points the last run of each command passed."""
        self.kills = 0
        self.loaded_by = {}
        """The id of the batch that loaded each of the model's files."""
        self.batch_ids, self.change_ids, self.erased = set(), set(), set()
        self.received = {dataset: {} for dataset in DATASETS.values()}
        self.received_entities = {}
        self.fresh_copies = {}
        self.answers = {}
        """What `read` gave for each mapping's dataset as of each batch."""

    def take(self, step, is_killed):
        """Runs the step's command, and returns its batches."""
        declare(self.space, self.model.fixes, self.variant.storage, self.receiver.url, self.model.prefer)
        self._write_markers(self.space)
        if step.file:
            self.space.write(step.file.name, file_text(step.file.name, step.file.lines))
        command = tuple(self.loaded_by.get(word, word) for word in step.command)
        if is_killed:
            self._kill_and_run_again(command)
        else:
            points = count()
            with killing.at_each_point(points.__next__):
                self._run(command)
            self.points[step.command[0]] = next(points)
        if command[0] in ("entity", "erase"):
            self._run(("deliver",))
        batches = [batch for batch in self.space.batches() if batch["batch_id"] not in self.batch_ids]
        self.batch_ids.update(batch["batch_id"] for batch in batches)
        if step.file:
            self.loaded_by[step.file] = batches[0]["batch_id"]
        return batches

    def _write_markers(self, space):
        for date in self.model.complete:
            space.write(path_of(SOURCES["parts"].marker, date), "")

    def _run(self, command, allowed=()):
        _, report = self.space.json(*command)
        errors = [error for part in (report, *report.get("batches", ())) for error in part.get("errors", ())]
        assert [error for error in errors if error["code"] not in allowed] == []

    def _kill_and_run_again(self, command):
        """The second run may find the work done, and refuse. The next `ingest` must then bring the outputs along."""
        point = 1 + int(self.random.random() ** 0.6 * self.points.get(command[0], self.points["ingest"] // 2))
        was_killed = killing.kill(self.space, command, point)
        print(f"    {'killed at' if was_killed else 'ended before'} point {point}")
        self.kills += was_killed
        self._run(command, allowed=("already_merged", "invalid_split", "entity_not_found", "key_not_found"))
        if command[0] in ("entity", "erase"):
            self._run(("ingest",))

    def check_counts(self, step, batches):
        for batch in batches:
            for counts in batch["mappings"].values():
                assert counts["read"] == sum(counts[outcome] for outcome in OUTCOMES)
        if step.file:
            assert [batch["file"] for batch in batches if not batch["file"].startswith("all parts")] == [step.file.name]
        for mapping, expected in (step.counts or {}).items():
            actual = nonzero(batches[0]["mappings"][mapping] | {"removed": 0})
            assert_same(f"The counts of {mapping}", actual.items(), expected.items())

    def check_against_model(self):
        actual = read_state(self.space, self.model.entities().undecided)
        for part, own, expected in zip(State._fields, actual, self.model.state(), strict=True):
            assert_same(f"The model's {part}", own, expected)
        rejected = self.space.rows("select id, file, line, mapping from rowcall.rejection_lines where status = 'open'")
        assert_same("Open rejected lines", [line[1:] for line in rejected], self.model.open_rejections())
        assert_same("Open rejections", self.space.rejected("id"), {line[:1] for line in rejected})

    def check_webhooks(self, step):
        """A receiver that applies each change has the live records, and hears once of each row that changed one."""
        envelopes = {envelope["recordId"]: envelope for envelope in self.receiver.taken()}
        changes = [envelope for change_id, envelope in envelopes.items() if change_id not in self.change_ids]
        self.change_ids.update(envelopes)
        self._check_entity_changes([change for change in changes if change["contractId"] == "legal_entities"])
        for change in (change for change in changes if change["contractId"] != "legal_entities"):
            records = self.received[change["contractId"]]
            records.pop(change["naturalKey"], None)
            if change["recordType"] != "deleted":
                records[change["naturalKey"]] = change["payload"]
        for mapping, dataset in DATASETS.items():
            values = [(key, payload["v"]) for key, payload in self.received[dataset].items()]
            assert_same(f"The receiver's {dataset}", values, self.model.values(mapping).items())
        providers = [(key, payload["provider"]) for key, payload in self.received["visits"].items()]
        assert_same("The receiver's providers", providers, self.space.rows("select id, provider::text from visits"))
        for mapping in {"visit", "order"}.intersection(step.counts or ()):
            expected = sum(step.counts[mapping].get(outcome, 0) for outcome in ("created", "updated", "deleted"))
            heard = sum(change["contractId"] == DATASETS[mapping] for change in changes)
            assert_same(f"The numbers of changes sent for {mapping}", [heard], [expected])

    def _check_entity_changes(self, changes):
        entities = self.received_entities
        for change in changes:
            assert {change.get("mergedInto")} <= {None, *entities}
            assert change["recordType"] != "created" or change["naturalKey"] not in entities
            entities.pop(change["naturalKey"], None)
            if change["recordType"] != "deleted":
                entities[change["naturalKey"]] = tuple(change["payload"][name] for name in ENTITY_FIELDS)
        stored = self.space.rows(f"select legal_entity_id::text, {', '.join(ENTITY_FIELDS)} from legal_entities")
        assert_same("The receiver's entities", entities.items(), [(row[0], row[1:]) for row in stored])

    def publish(self):
        for mapping in PUBLISHED:
            self.space.publish(DATASETS[mapping], anchored=True)

    def _read(self, mapping, as_of):
        """Each record's key, value and id."""
        rows = self.space.read(DATASETS[mapping], as_of=as_of).to_dicts()
        return [("|".join(filter(None, [row.get("order_id"), row["id"]])), row["v"], row["record_id"]) for row in rows]

    def _not_erased(self, rows):
        """An erasure also takes what the same lines once said under another spelling of the key."""
        return [row for row in rows if row[0].partition("|")[0].upper() not in self.erased]

    def check_as_of_a_time(self):
        mapping, time = (
            self.random.choice(PUBLISHED),
            midnight(0) + timedelta(hours=6 * self.random.randrange(DAYS * 3)),
        )
        actual = [row[:2] for row in self._read(mapping, time.isoformat())]
        assert_same(f"The {mapping}s as of {time}", actual, self.model.values(mapping, as_of=time).items())

    def note_answers(self, step, batches):
        """Reads as of each new batch, of which the last gives the live records. Forgets what was erased."""
        self.erased.update(key.upper() for key in step.erased_keys)
        for batch in batches:
            for mapping in [one for one in PUBLISHED if one in batch["mappings"] or DATASETS[one] in batch["changes"]]:
                self.answers[mapping, batch["batch_id"]] = rows = self._read(mapping, batch["batch_id"])
                if batch is batches[-1]:
                    live = self.model.values(mapping).items()
                    assert_same(f"The {mapping}s as of the last batch", [row[:2] for row in rows], live)

    def check_answers(self, most=None):
        asked = list(self.answers)
        for mapping, batch_id in self.random.sample(asked, min(most or len(asked), len(asked))):
            actual, expected = map(self._not_erased, (self._read(mapping, batch_id), self.answers[mapping, batch_id]))
            assert_same(f"The {mapping}s as of batch {batch_id}", actual, expected)

    def _in_runs(self):
        """Each standing file in order, with its source and run. One run would load the parts of a date by name."""
        run, last = 0, None
        for file in sorted(self.model.standing, key=lambda file: file.position):
            run += last is not None and file.name < last.name
            yield (file.source, run), (last := file)

    def _load_in_order(self, fresh, runs):
        """Starts from a copy of the last check's workspace, as it was after the runs that the two have in common."""
        keys = [repr((self.model.prefer, runs[:length])) for length in range(1, len(runs) + 1)]
        done = sum(key in self.fresh_copies for key in keys)
        if done:
            shutil.copytree(self.fresh_copies[keys[done - 1]], fresh.path, dirs_exist_ok=True)
        for key in self.fresh_copies.keys() - keys:
            shutil.rmtree(self.fresh_copies.pop(key))
        declare(fresh, Fixes(), self.variant.storage, prefer=self.model.prefer)
        for index, (source, texts) in enumerate(runs[done:], done):
            for name, text in texts.items():
                fresh.write(name, text)
            assert all(batch["is_committed"] for batch in fresh.ingest(source)["batches"])
            if self.variant.engine == "duckdb":
                self.fresh_copies[keys[index]] = shutil.copytree(fresh.path, f"{fresh.path} after {index}")

    def check_against_fresh_warehouse(self, name):
        """Loads the files once each, in order of date. The fixes and erasures are made in the files' lines."""
        fresh, runs = self.new_space(name), []
        for (source, _), files in groupby(self._in_runs(), key=lambda pair: pair[0]):
            lines = {file.name: file.fixed_lines(self.model.is_erased, self.model.names_erased) for _, file in files}
            runs.append((source, {name: file_text(name, own) for name, own in lines.items()}))
        self._load_in_order(fresh, runs)
        self._write_markers(fresh)
        assert all(batch["is_committed"] for batch in fresh.ingest("parts")["batches"])
        for pair, kind in self.model.rules.items():
            if count_entities(fresh, pair) == (2 if kind == MERGE else 1):
                assert fresh.command(*rule_command(kind, pair))[0] == 0
        for part, own, expected in zip(State._fields, read_state(self.space), read_state(fresh), strict=True):
            assert_same(f"The fresh warehouse's {part}", own, expected)


def count_entities(space, identifiers):
    """How many entities hold the identifiers, or None if one of them is unknown."""
    try:
        return len({space.entity(identifier)["legal_entity_id"] for identifier in identifiers})
    except RowcallError:
        return None


@pytest.fixture
def cached_lines(monkeypatch):
    """How many lines of each file the line cache passed over."""
    counts = []

    def note(record):
        if "repeat the last file" in record.msg:
            counts.append(record.args[-1])
        return True

    monkeypatch.setattr(logging.getLogger("rowcall"), "filters", [note])
    return counts


@pytest.mark.usefixtures("patched_outputs")
@pytest.mark.parametrize(
    ("new_space", "variant"),
    [*(variant.case(pytest.mark.slow) for variant in VARIANTS), *map(Variant.case, further_variants())],
    indirect=["new_space"],
)
def test_the_warehouse_follows_from_the_files(new_space, variant, request, cached_lines):
    for fixture in variant.fixtures:
        request.getfixturevalue(fixture)
    steps = Steps(variant.seed)
    with receiving() as receiver:
        trial = Trial(new_space, variant, receiver, steps.model)
        print(f"{variant} in {trial.space.path}")
        for number, (kind, step) in enumerate(steps.draw(variant.rounds), 1):
            fixes = [name for name, is_made in steps.model.fixes._asdict().items() if is_made]
            print(
                f"step {number}, {kind}:",
                *(getattr(word, "name", word) for word in (*step.command, step.file or "")),
                fixes,
            )
            batches = trial.take(step, is_killed=number % variant.kill_every == 0)
            trial.check_against_model()
            trial.check_counts(step, batches)
            trial.check_webhooks(step)
            if number == len(OPENING):
                trial.publish()
                batches = trial.space.batches()
            if number >= len(OPENING):
                trial.note_answers(step, batches)
                trial.check_answers(most=1)
                trial.check_as_of_a_time()
            if number % variant.fresh_every == 0:
                trial.check_against_fresh_warehouse(f"fresh-{number}")
        trial.check_answers()
        if number % variant.fresh_every:
            trial.check_against_fresh_warehouse("fresh-last")
    if variant in VARIANTS:
        assert trial.kills > 0
        assert any(cached_lines) == ("noted_lines" in variant.fixtures)


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: f"seed{variant.seed}")
def test_each_seed_draws_every_kind_of_step(variant):
    steps = Steps(variant.seed)
    list(steps.draw(variant.rounds))
    assert {
        *OPENING,
        *(ROUND if variant.rounds == 1 else LATER_ROUND),
        *OUTCOMES,
        *EFFECTS,
    } - steps.seen.keys() == set()
