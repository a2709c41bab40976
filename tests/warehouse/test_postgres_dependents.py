"""What users build on a Postgres warehouse outlives the changes to its datasets."""

from uuid import uuid4

import pytest

from tests.support.postgres import new_loader, new_role, query

FIELDS = {"id": "string", "n": "int"}
VIEWS = "select relname::text, oid::int from pg_class where relkind in ('v', 'm') and relnamespace in ('analytics'::regnamespace, 'public'::regnamespace)"


def published(space):
    space.table(FIELDS)
    space.load("id,n\n1,1\n")
    space.publish("t")
    return space


def test_an_added_field_leaves_everything_in_place(on_postgres):
    query(published(on_postgres), "create materialized view public.snapshot as select * from analytics.t")
    before = query(on_postgres, VIEWS)
    on_postgres.dataset("t", {"more": "date"} | FIELDS, schema_version=2)
    on_postgres.load("id,n\n2,2\n", "g.csv")
    on_postgres.dataset("other", FIELDS)
    on_postgres.apply()
    assert set(before) < set(query(on_postgres, VIEWS))
    assert query(
        on_postgres, "select count(*), count(more), (select count(*) from public.snapshot) from analytics.t"
    ) == [(2, 0, 1)]


def test_a_widening_keeps_exact_grants_triggers_and_what_stands_on_a_version(on_postgres):
    role = f"analyst_{uuid4().hex}"
    query(
        published(on_postgres),
        f"""
        create role {role}; grant select on analytics.t to {role};
        create view public.mine as select id, n from analytics.t; comment on column public.mine.n is 'it''s mine';
        create function public.nothing() returns trigger language plpgsql as 'begin return null; end';
        create trigger guard instead of insert on public.mine for each row execute function public.nothing();
        create function public.pinned() returns setof analytics.t_v1 language sql as 'select * from analytics.t_v1';
        alter default privileges grant select on tables to {role}""",
    )
    on_postgres.dataset("t", FIELDS | {"n": "long"}, schema_version=2)
    on_postgres.apply()
    may_read = ", ".join(
        f"has_table_privilege('{role}', '{view}', 'select')"
        for view in ("analytics.t", "analytics.t_history", "public.mine")
    )
    assert query(on_postgres, f"select {may_read}") == [(True, False, False)]
    kept = "col_description('public.mine'::regclass, 2), (select count(*) from pg_trigger where tgname = 'guard')"
    assert query(on_postgres, f"select n, {kept} from public.pinned()") == [(1, "it's mine", 1)]


PRICES = {"id": "string", "price": {"type": "decimal", "precision": 5, "scale": 2}, "note": "string"}
WIDER = PRICES | {"price": {"type": "decimal", "precision": 12, "scale": 2}}


def with_analysts_view(space, definition):
    """Rowcall runs as an ordinary role, which may neither drop another's view nor make one for it."""
    new_loader(space)
    space.table(PRICES)
    space.load("id,price,note\n1,1.50,hush\n")
    analyst = new_role(space)
    query(space, f"grant usage on schema analytics to {analyst}; grant select on analytics.t, public.t to {analyst}")
    query(space, f"create view public.theirs as {definition}; alter view public.theirs owner to {analyst}")


@pytest.mark.parametrize("relation", ["analytics.t", "public.t"])
def test_another_roles_view_does_not_stop_a_change_to_columns_that_it_does_not_use(on_postgres, relation):
    with_analysts_view(on_postgres, f"select id from {relation}")
    on_postgres.dataset("t", WIDER | {"note": {"type": "string", "sensitivity": "restricted"}}, schema_version=2)
    on_postgres.load("id,price,note\n2,1234567.25,hush\n", "g.csv")
    assert query(on_postgres, "select count(*), (select max(price)::text from analytics.t) from theirs") == [
        (2, "1234567.25")
    ]
    assert "hush" not in str(query(on_postgres, "select * from analytics.t"))
    query(on_postgres, "drop view theirs")
    on_postgres.dataset("other", FIELDS)
    on_postgres.apply()
    assert query(on_postgres, "select attname from pg_attribute where attname like '_retired%'") == []


def test_another_roles_view_of_the_changed_column_is_named_with_its_owner(on_postgres):
    with_analysts_view(on_postgres, "select price from analytics.t")
    on_postgres.dataset("t", WIDER, schema_version=2)
    (error,) = on_postgres.json("apply")[1]["errors"]
    assert (error["code"], "public.theirs (of role_" in error["message"]) == ("view_depends_on_change", True)
    assert query(on_postgres, "select price::text from theirs") == [("1.50",)]
