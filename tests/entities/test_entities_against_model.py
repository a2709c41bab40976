"""Random identifier graphs, split into batches in random order, against a plain union-find."""

from collections import Counter, defaultdict
from random import Random

import pytest

from tests.support.linking import link, stamps
from tests.support.space import slow

TYPES = ("patient", "crm", "member", "phone")


def random_rows(random, spread):
    def identifier(types):
        return f"{random.choice(types)}:{random.randint(1, spread)}"

    return {
        f"r{n}": " ".join([identifier(TYPES[:3]), *(identifier(TYPES) for _ in range(random.choice([0, 1, 1, 2])))])
        for n in range(60)
    }


def load_in_batches(space, rows, random):
    batches = defaultdict(dict)
    for key, ids in rows.items():
        batches[random.randint(1, 5)][key] = ids
    for day in random.sample(list(batches), len(batches)):
        link(space, day, **batches[day])
        yield


def components(rows):
    parents = {}

    def root(node):
        return node if parents.setdefault(node, node) == node else root(parents[node])

    for first, *others in map(str.split, rows.values()):
        for other in others:
            parents[root(other)] = root(first)
    return {key: root(ids.split()[0]) for key, ids in rows.items()}


def partition(labels):
    members = defaultdict(set)
    for key, label in labels.items():
        members[label].add(key)
    return sorted(map(sorted, members.values()))


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, slow(1), slow(2)])
def test_entities_are_the_connected_components(linked, seed):
    random = Random(seed)
    rows, issued = random_rows(random, 30), {}
    linked.settings(identity={"limits": dict.fromkeys(TYPES, 1_000)})
    for _ in load_in_batches(linked, rows, random):
        now, redirects = stamps(linked), dict(linked.rows("from legal_entity_redirects"))
        assert all(redirects.get(old, old) == now[key] for key, olds in issued.items() for old in olds)
        issued = {key: issued.get(key, set()) | {entity} for key, entity in now.items()}
    assert partition(stamps(linked)) == partition(components(rows))
    assert set(linked.column("from legal_entities")) == set(stamps(linked).values())
    assert redirects


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, slow(1), slow(2)])
def test_no_entity_passes_a_limit(linked, seed):
    random = Random(seed)
    rows, limits = random_rows(random, 14), {"crm": 2}
    linked.settings(identity={"limits": limits})
    for _ in load_in_batches(linked, rows, random):
        landed = stamps(linked)
        leads = {(entity, rows[key].split()[0]) for key, entity in landed.items()}
        kinds = Counter((entity, lead.split(":")[0]) for entity, lead in leads)
        assert all(count <= limits.get(kind, 1) for (_, kind), count in kinds.items())
        assert len({lead for _, lead in leads}) == len(leads)
    model = components(rows)
    assert all(len({model[key] for key in group}) == 1 for group in partition(landed))
    assert set(linked.column("from legal_entities")) == set(landed.values())
    assert linked.rejected("code") == [("identity_conflict",)] * (len(rows) - len(landed))
    assert linked.entity_conflicts()["conflicts"]
    assert max(kinds.values()) == 2
