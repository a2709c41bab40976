"""`reload` makes a dataset afresh from its files, which allows changes that stored records cannot follow."""

import psycopg
import pytest

from rowcall import DefinitionError, RowcallError
from tests.support.nights import DATED, FIELDS, changes, history, live, night
from tests.support.receiver import hooked, receiving
from tests.support.space import STORAGES, nonzero, slow, subject


@pytest.mark.slow
@STORAGES
def test_a_new_key_and_another_storage_with_history_and_one_entry_in_the_log(new_space, storage):
    space, other = new_space(), {"table": "records", "records": "table"}[storage]
    with receiving() as receiver:
        hooked(space, receiver, source={"path": DATED}, dataset={"storage": storage})
        night(space, 1, "a1 a2 b1")
        night(space, 2, "b1 cx")
        receiver.taken()
        hooked(space, receiver, key=("id", "v"), source={"path": DATED}, dataset={"storage": other})
        with pytest.raises(DefinitionError, match="rowcall reload t"):
            space.ingest()
        assert (changes(space.reload("t", dry_run=True)), len(space.batches())) == ([(3, 0, 2)], 2)

        (batch,) = space.reload("t")["batches"]
        assert nonzero(batch["mappings"]["t"]) == {"read": 5, "created": 3, "unchanged": 1, "rejected": 1}
        assert (space.batches()[2]["changes"], len(space.batches())) == (batch["changes"], 3)
        assert (space.rows("select id, v from t order by all"), history(space, "b")) == (
            [("a", 1), ("a", 2), ("b", 1)],
            [(1, 1)],
        )
        heard = [(change["recordType"] == "deleted", change["naturalKey"]) for change in receiver.taken()]
        assert sorted(heard[:2]) + heard[2:] == [
            (True, "a"),
            (True, "b"),
            (False, "a|1"),
            (False, "a|2"),
            (False, "b|1"),
        ]
        assert (space.rejected("line"), space.ingest()["batches"], space.replay()["status"]) == (
            [(3,)],
            [],
            "completed_with_rejections",
        )


def test_a_narrower_type_rejects_what_does_not_fit_unless_nothing_does(space):
    space.table({"id": "string", "v": "string"}, path=DATED)
    night(space, 1, "a1 bx")
    space.table({"id": "string", "v": {"type": "date", "required": True}}, path=DATED)
    with pytest.raises(RowcallError, match="Nothing was changed"):
        space.reload("t")
    space.table(FIELDS, path=DATED)
    report = space.reload("t")
    assert (report["status"], changes(report), live(space)) == ("completed_with_rejections", [(0, 1, 1)], "a1")


def test_a_missing_or_changed_file_is_named_and_nothing_changes(space):
    space.table(FIELDS, path=DATED)
    night(space, 1, "a1")
    night(space, 2, "a2")
    space.table(FIELDS, ("id", "v"), path=DATED)
    for spoil in (lambda path: path.write_text("id,v\nz,9\n"), lambda path: path.unlink()):
        spoil(space.path / "inbox/f_2026-03-02.csv")
        with pytest.raises(RowcallError, match=r"inbox/f_2026-03-02\.csv"):
            space.reload("t")
    space.table(FIELDS, path=DATED)
    space.rebuild()
    assert history(space, "a") == [(1, 1), (2, 2)]


@pytest.mark.slow
def test_holds_read_contracts_and_relations_say_what_to_do(space):
    space.table(FIELDS, path=DATED)
    first = night(space, 1, "a1")["batch_id"]
    space.publish("t")
    space.dataset("child", FIELDS, relations=[{"dataset": "t", "version": 1, "fields": ["id"]}])
    hold = space.hold("t")
    with pytest.raises(RowcallError, match="under a hold"):
        space.reload("t")
    space.release_hold(hold["id"])
    space.reload("t")
    assert space.read("t", as_of=first)["v"].to_list() == [1]

    space.table(FIELDS, ("id", "v"), path=DATED)
    with pytest.raises(DefinitionError, match=r"rowcall unpublish t.*`relations` in child"):
        space.reload("t")
    space.dataset("child", FIELDS)
    space.unpublish("t")
    space.reload("t")
    space.publish("t")
    with pytest.raises(RowcallError, match="made anew"):
        space.read("t", as_of=first)


@pytest.mark.slow
def test_entities_keep_their_ids_and_the_erased_stay_out_under_a_new_key(space):
    space.dataset("t", FIELDS)
    space.dataset("notes", FIELDS)
    space.mapping("m", "t", {"id": "{{ msg.id }}", "v": "{{ msg.v }}"}, mdm_input_config=subject("patient"))
    space.mapping("n", "notes", {"id": "{{ msg.note }}", "v": "{{ msg.v }}"})
    space.source("m", "n", path=DATED)
    space.load("id,v,patient,note\na,1,P1,n1\nb,2,P2,n2\nc,3,P3,n3\n", "f_2026-03-01.csv")
    space.erase("t", "a")
    space.erase(entity="patient:P2")
    entities = space.rows("select id, legal_entity_id from t")
    for name in ("notes", "t"):
        space.dataset(name, FIELDS, ("v",))
        space.reload(name)
    assert (space.rows("select id, legal_entity_id from t"), live(space, "notes")) == (entities, "n33")

    space.dataset("t", {"id": "int", "v": "int"}, ("v",))
    with pytest.raises(DefinitionError, match="erased subjects are known by `id`"):
        space.reload("t")


def test_a_new_dataset_says_how_to_fill_it_from_the_old_files(space):
    space.table(FIELDS, path=DATED)
    night(space, 1, "a1")
    space.dataset("more", FIELDS)
    space.source("t", "more", path=DATED)
    assert "rowcall reload more" in space.command("check")[1] + space.command("check")[2]
    assert "rowcall reload more" in space.command("ingest")[2]
    space.reload("more")
    assert (live(space, "more"), space.check()["warnings"]) == ("a1", [])


def test_a_young_file_that_lacks_its_trailer_is_not_left_out(space):
    space.table(FIELDS, path=DATED)
    night(space, 1, "a1")
    space.table(FIELDS, ("id", "v"), path=DATED, trailer={"match": "^TRL"})
    assert (space.reload("t")["status"], live(space)) == ("completed", "a1")


@pytest.mark.slow
@pytest.mark.parametrize("is_pruned", [False, slow(True)])
def test_a_child_outlives_a_parent_that_was_deleted_after_it_came(either, is_pruned):
    either.dataset("parent", FIELDS)
    either.source("parent", name="parents", path="inbox/p_{date}.csv", mode="snapshot")
    either.load("id,v\na,1\nb,1\n", "p_2026-03-01.csv")
    either.publish("parent")
    either.table(FIELDS, path=DATED, dataset={"relations": [{"dataset": "parent", "version": 1, "fields": ["id"]}]})
    night(either, 1, "a1 b1")
    either.write("inbox/p_2026-03-02.csv", "id,v\na,1\n")
    night(either, 3, "a3 b3")
    if is_pruned:
        either.prune(older_than="0s")
    either.reload("t")
    assert (live(either), either.rejected("file")) == ("a3 b1", [("inbox/f_2026-03-03.csv",)])


def test_a_restricted_key_stays_hidden_from_a_webhook_when_the_key_changes(space):
    fields = FIELDS | {"id": {"type": "string", "sensitivity": "restricted"}}
    with receiving() as receiver:
        hooked(space, receiver, fields, source={"path": DATED})
        night(space, 1, "a1")
        (stand_in,) = (change["naturalKey"] for change in receiver.taken())
        hooked(space, receiver, fields, ("v",), source={"path": DATED})
        space.reload("t")
        assert [change["naturalKey"] for change in receiver.taken()] == [stand_in, "1"]


@pytest.mark.slow
def test_a_postgres_table_keeps_its_grants_and_does_not_silently_lose_a_policy(on_postgres):
    on_postgres.table(FIELDS, path=DATED)
    night(on_postgres, 1, "a1")
    on_postgres.table(FIELDS, ("id", "v"), path=DATED)
    with psycopg.connect(on_postgres.warehouse, autocommit=True) as database:
        database.execute("grant select (v), delete on t to public; create policy mine on t using (v > 1)")
        database.execute("create table public.theirs (key text references t (natural_key))")
        with pytest.raises(DefinitionError, match="foreign key theirs_key_fkey of theirs, policy mine"):
            on_postgres.reload("t")
        database.execute("drop table theirs; drop policy mine on t")
        on_postgres.reload("t")
        columns = ", ".join(f"has_column_privilege('public', 't', '{name}', 'select')" for name in FIELDS)
        privileges = database.execute(f"select {columns}, has_table_privilege('public', 't', 'delete')").fetchone()
    assert privileges == (False, True, True)


def test_no_values_wait_for_a_webhook_under_an_old_key_where_an_erasure_would_miss_them(either):
    with receiving() as receiver:
        hooked(either, receiver, source={"path": DATED}, after_load=False)
        night(either, 1, "a1")
        hooked(either, receiver, key=("id", "v"), source={"path": DATED}, after_load=False)
        either.reload("t")
        either.deliver()
        assert [(change["recordType"], change["naturalKey"]) for change in receiver.taken()] == [
            ("deleted", "a"),
            ("updated", "a|1"),
        ]


def test_an_old_key_that_the_same_change_restricts_is_not_sent(space):
    with receiving() as receiver:
        hooked(space, receiver, source={"path": DATED})
        night(space, 1, "§1")
        receiver.taken()
        fields = {"id": {"type": "string", "sensitivity": "restricted"}, "v": "int"}
        hooked(space, receiver, fields, key=("v",), source={"path": DATED})
        space.reload("t")
        changes = receiver.taken()
    assert (len(changes), "§" in str(changes)) == (2, False)
