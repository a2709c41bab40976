"""On Postgres, no role reads Rowcall's tables unless someone grants them by name."""

import pytest

from tests import format_1
from tests.support.postgres import new_role, query

FIELDS = {"id": "string", "ssn": {"type": "string", "sensitivity": "restricted"}}


def readable_tables(space, role):
    tables = "pg_class where relkind = 'r' and relnamespace::regnamespace::text in ('public', 'rowcall')"
    return [
        name
        for (name,) in query(space, f"select relname from {tables} and has_table_privilege('{role}', oid, 'select')")
    ]


def test_default_privileges_reach_the_views_but_no_table(on_postgres):
    role = new_role(on_postgres)
    query(on_postgres, f"alter default privileges grant select on tables to {role}")
    query(on_postgres, "alter default privileges in schema public grant select on tables to public")
    on_postgres.dataset("shared", FIELDS, storage="records")
    on_postgres.table(FIELDS)
    on_postgres.load("id,ssn\n1,900-00-0001\n")
    assert readable_tables(on_postgres, role) == []
    assert query(on_postgres, f"select has_table_privilege('{role}', 'analytics.t', 'select')") == [(True,)]


@pytest.mark.slow
def test_a_grant_by_name_outlasts_loads_changes_and_erasures(on_postgres):
    on_postgres.table(FIELDS | {"n": "int"})
    on_postgres.load("id,ssn,n\n1,a,1\n2,b,2\n")
    query(on_postgres, f"grant select on t to {(role := new_role(on_postgres))}")
    on_postgres.dataset("t", FIELDS | {"n": "long"}, schema_version=2)
    on_postgres.load("id,ssn,n\n1,c,3\n", "g.csv")
    on_postgres.erase("t", "2")
    assert readable_tables(on_postgres, role) == ["t"]


@pytest.mark.slow
def test_the_upgrade_closes_the_tables_once_and_says_to_whom(on_postgres):
    role = new_role(on_postgres)
    query(on_postgres, f"alter default privileges grant select on tables to {role}")
    format_1.unpack(on_postgres)
    assert {"people", "people_past", "identifiers"} < set(readable_tables(on_postgres, role))
    code, _, said = on_postgres.command("rebuild")
    assert (code, readable_tables(on_postgres, role)) == (0, [])
    assert f"takes away the access of {role}" in said
    assert "people" in said
    query(on_postgres, f"grant select on people to {role}")
    assert role not in on_postgres.command("rebuild")[2]
    assert readable_tables(on_postgres, role) == ["people"]


@pytest.mark.slow
def test_the_upgrade_closes_the_views_that_default_privileges_opened_and_names_the_rest(on_postgres):
    role, named = new_role(on_postgres), new_role(on_postgres)
    query(on_postgres, f"alter default privileges grant select on tables to {role}")
    format_1.unpack(on_postgres)
    views = {
        "live": "select * from people",
        "stacked": "select * from live",
        "payloads": "select payload ->> 'text' from records",
        "harmless": "select * from analytics.people",
    }
    for name, rows in views.items():
        query(on_postgres, f"create view public.{name} as {rows}")
    query(on_postgres, f"grant select on live to {named}")
    said = on_postgres.command("rebuild")[2]

    def reads(reader, view):
        return query(on_postgres, f"select has_table_privilege('{reader}', '{view}', 'select')")[0][0]

    assert [view for view in [*views, "analytics.people"] if reads(role, view)] == ["harmless", "analytics.people"]
    assert "stacked, payloads, live" in said
    assert reads(named, "live")
    assert f"{named} keeps its access to the view live" in said
