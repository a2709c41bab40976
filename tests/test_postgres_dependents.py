"""What users build on a Postgres warehouse outlives the changes to its datasets."""

from uuid import uuid4

from tests.postgres import query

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
