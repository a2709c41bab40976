"""On Postgres, no role reads Rowcall's tables unless someone grants them by name."""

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


def test_a_grant_by_name_outlasts_loads_changes_and_erasures(on_postgres):
    on_postgres.table(FIELDS | {"n": "int"})
    on_postgres.load("id,ssn,n\n1,a,1\n2,b,2\n")
    query(on_postgres, f"grant select on t to {(role := new_role(on_postgres))}")
    on_postgres.dataset("t", FIELDS | {"n": "long"}, schema_version=2)
    on_postgres.load("id,ssn,n\n1,c,3\n", "g.csv")
    on_postgres.erase("t", "2")
    assert readable_tables(on_postgres, role) == ["t"]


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
