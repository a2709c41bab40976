"""Random deliveries, fixes, backfills and replays, against a plain-Python model."""

from random import Random

import pytest

from tests.support.model import Model, Row
from tests.support.space import nonzero, slow

KEYS = "abcdef"
STEPS = 30


def declare(space, rules, storage):
    space.dataset("t", {"id": "string", "v": {"type": "int", "maximum": rules.maximum}}, storage=storage)
    fields = {"id": "{{ msg.id }}", "v": f"{{{{ msg.v | plus: {rules.shift} }}}}"}
    skip = f'{{% if msg.id == "{rules.skipped}" %}}skip{{% endif %}}'
    space.mapping("m", "t", fields, record_type="{{ msg.op }}", filter_template=skip)
    for mode in ("changes", "snapshot"):
        space.source("m", name=mode, path=f"inbox/{mode}_{{date}}.csv", mode=mode)


def counts_of(report):
    return [nonzero(batch["mappings"]["m"]) for batch in report["batches"]]


def deliver(space, model, random):
    source, day = random.choice(["changes", "changes", "snapshot"]), random.randint(1, 5)
    ops = ["", "", "", "created", "deleted"]
    rows = [Row(random.choice(KEYS), random.choice("112247x"), random.choice(ops)) for _ in range(random.randint(1, 6))]
    if (source, day) in model.files and random.random() < 0.3:
        rows = model.files[source, day].rows
    space.write(f"inbox/{source}_2026-03-0{day}.csv", "id,v,op\n" + "".join(",".join(row) + "\n" for row in rows))
    return counts_of(space.ingest()), list(filter(None, [model.deliver(source, day, rows)]))


def backfill(space, model, random):
    source, (first, last) = random.choice(["changes", "snapshot"]), sorted(random.choices(range(1, 6), k=2))
    files = [file for (own, day), file in sorted(model.files.items()) if own == source and first <= day <= last]
    return counts_of(space.backfill(source, f"2026-03-0{first}", f"2026-03-0{last}")), list(map(model.load, files))


def replay(space, model, _random):
    return counts_of(space.replay()), model.replay()


@pytest.mark.usefixtures("patched_outputs")
@pytest.mark.parametrize("new_space", ["duckdb", slow("postgres")], indirect=True)
@pytest.mark.parametrize(("storage", "seed"), [slow("table", 1), ("table", 2), slow("records", 3)])
def test_the_warehouse_follows_the_model(either, storage, seed):
    random, model, seen = Random(seed), Model(), set()
    for step in range(STEPS):
        if random.random() < 0.25:
            model.rules.maximum += random.choice([0, 1])
            model.rules.shift, model.rules.skipped = random.choice([0, 1]), random.choice(["none", "none", "a"])
        declare(either, model.rules, storage)
        action = random.choice([deliver] * 4 + [backfill, replay])
        actual, expected = action(either, model, random)
        assert actual == expected, f"step {step}: {action.__name__}"
        assert dict(either.rows("select id, v from t")) == model.live
        logs = either.rows(
            "select count(*), (select count(*) from rowcall.rejections where status = 'open') from t_history"
        )
        assert logs == [(model.versions, sum(len(file.rejected) for file in model.files.values()))]
        seen.update(name for counts in actual for name in counts)
    assert seen >= {"created", "updated", "unchanged", "stale", "rejected"}
