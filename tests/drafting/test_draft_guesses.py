"""`init --from` prints what it guessed, and its draft survives the second night."""

import json
import shutil
from decimal import Decimal

import pytest
import yaml

from tests.support.space import nonzero


def draft(space, name, content, *flags):
    code, printed = space.json("init", "--from", space.write(f"samples/{name}", content), *flags)
    assert code == 0, printed
    return printed["guesses"]


def counts(space):
    return [nonzero(counts) for batch in space.ingest()["batches"] for counts in batch["mappings"].values()]


def test_each_guess_is_printed(space):
    content = "Members\nid,email,ssn,fee,\n1,zoë@x.example,999-11-2222,5,x\n2,bo@x.example,,6,y\nTotal,,,11,\n"
    code, printed, _ = space.command("init", "--from", space.write("members.csv", content.encode("cp1252")))
    assert code == 0
    assert printed.partition("Check these guesses:\n")[2].splitlines()[:-2] == [
        "  Encoding: cp1252.",
        "  Header: line 2.",
        "  Skipped above the header: line 1.",
        "  Skipped by the filter, as totals: 1 row, from line 5.",
        "  Names for columns that have none of their own: column_5.",
        "  Key: id, which is unique in this file. A later row with the same one replaces the record.",
        "  Check: a file that has one key twice with different values is refused, as the key may be wrong.",
        "  Identifier: id, as member_id of members.",
        "  Identifier: email, as email of mailto.",
        "  Identifier: ssn, as ssn of members.",
        "  Restricted, and so hidden from the outputs: ssn.",
        "  Archive: the name has no date, so a file may be overwritten. archive/ keeps a copy of each.",
    ]


def test_a_last_column_that_few_rows_fill_is_not_a_reason_to_take_one_for_the_header(space):
    draft(space, "parts.csv", "item,colour,\nbolt,grey,\nnut,black,\npin,red,discontinued\nrod,blue,\nnail,grey,\n")
    assert counts(space) == [{"read": 5, "created": 5}]
    assert space.rows("select item, colour from parts where column_3 is not null") == [("pin", "red")]
    assert space.load("item,colour\nbolt,grey\n", "parts.csv")["status"] == "completed"


def test_a_table_above_the_one_that_is_read_is_reported(space):
    content = "Visits,,,\nsite,visitors,,\nMill,12,,\nQuay,30,,\n,,,\nSales,,,\nsite,item,qty,price\nMill,tea,3,2.50\nQuay,jam,1,4.00\n"
    assert "another table; `--header-row`" in draft(space, "month.csv", content)[1]
    (warning,) = space.ingest()["batches"][0]["warnings"]
    assert (warning["count"], "another table" in warning["message"]) == (8, True)


def test_rows_that_describe_a_table_are_not_its_header(space):
    content = "Description:,first series,second series\nUnits:,PERCENT,PERCENT\n\nDATE,r1,r2\n2026-01-01,5.1,4.8\n2026-02-01,5.2,4.7\n"
    assert draft(space, "series.csv", content)[0] == "Header: line 4."
    space.ingest()
    assert space.rows("select month(date), r1 from series order by 1") == [(1, Decimal("5.1")), (2, Decimal("5.2"))]


def test_a_partys_id_is_not_the_key_of_its_payments(space):
    draft(space, "pay_2026-03-01.csv", "customer_id,paid_on,amount\nC1,2026-03-01,10.00\nC2,2026-03-01,20.00\n")
    space.load("customer_id,paid_on,amount\nC1,2026-03-02,7.00\nC1,2026-03-02,8.00\n", "pay_2026-03-02.csv")
    assert space.rows("select count(*), sum(amount) from pay") == [(4, 45)]


SKIPPED = {
    "note": (
        "day,shop,amount\n2026-03-01,Mill,10\n2026-03-02,Quay,12\n,,\nFigures are provisional.,,\n",
        "Source: our tills,,",
        1,
    ),
    "heading": (
        "day,shop,amount\nFirst week,,\n2026-03-01,Mill,10\nSecond week,,\n2026-03-09,Quay,12\n",
        "Third week,,",
        2,
    ),
    "subtotals": (
        "region,item,amount\nNorth,bolt,10\nNorth,nut,5\nNorth Total,,15\nSouth,bolt,7\nSouth Total,,7\nGrand Total,,22\n",
        "West Total,,9",
        3,
    ),
    "total with no gap": ("shop,amount\nMill,10\nTotal Gym,5\nQuay,7\nTotal,22\n", "Total,1", 1),
}


@pytest.mark.parametrize("kind", SKIPPED)
def test_notes_and_subtotals_become_a_filter(space, kind):
    content, later_row, skipped = SKIPPED[kind]
    draft(space, "f.csv", content)
    assert "filter_template" in yaml.safe_load((space.path / "mappings/load_f.yaml").read_text())
    assert counts(space)[0]["filtered"] == skipped
    assert space.column("select sum(amount) from f") == [22]
    assert space.counts(f"{content}{later_row}\n")["filtered"] == skipped + 1


def test_records_that_only_look_like_notes_or_totals_get_no_filter(space):
    draft(space, "f.csv", "name,city,fee\nAnn Lee,,\nBo Kim,Ely,5\nTotal Gym,Ely,7\nCy Roe,,6\n")
    assert counts(space) == [{"read": 4, "created": 4}]


def test_a_code_that_was_drafted_as_a_number_never_loses_its_zeros(space):
    draft(space, "areas_1.csv", "fips,county,n\n31001,4100,1\n31003,4200,2\n")
    space.load("fips,county,n\n01001,4300,3\n01002,0100,0\n", "areas_2.csv")
    assert space.column("select min(fips) from areas") == ["01001"]
    assert space.rejected("line") == [(3,)]
    space.edit("datasets/areas.yaml", "county, type: long, leading_zeros: reject", "county, type: string")
    space.edit("datasets/areas.yaml", "natural_key", "schema_version: 2\nnatural_key")
    space.replay()
    assert space.column("select min(county) from areas") == ["0100"]


def test_a_scale_leaves_room(space):
    draft(space, "sites_1.csv", "id,lat,fee\na,42.3687,1.50\nb,41.65,2.00\n")
    space.load("id,lat,fee\nc,42.368774,1.125\n", "sites_2.csv")
    assert space.rows("select lat, fee from sites where id = 'c'") == [(Decimal("42.368774"), Decimal("1.125"))]


@pytest.mark.parametrize(
    "value",
    [{"ids": {"SSN": "999112222"}}, [{"type": "Passport", "value": "999112222"}], {"a": "999-11-2222"}, "999-11-2222"],
)
def test_a_government_id_inside_a_value_is_restricted(space, value):
    guesses = draft(space, "f.json", json.dumps([{"id": "a", "about": value, "tags": {"colour": "red"}}]))
    assert "Restricted, and so hidden from the outputs: about." in guesses
    space.ingest()
    # The record's random id may hold any four digits.
    (record_id,) = space.column("select record_id::text from f")
    assert b"2222" not in (space.path / "out/f.csv").read_bytes().replace(record_id.encode(), b"")


def test_a_count_is_not_restricted_for_its_name(space):
    draft(space, "posts.csv", "post,passport_lost,ssn_last4\nMill,1,2222\nQuay,0,3333\n")
    space.ingest()
    assert space.sql("select * from posts").columns[:3] == ["post", "passport_lost", "record_id"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_list_of_parties_and_a_file_that_refers_to_them_share_their_entities(space, order):
    files = [("customers.csv", "id,name\n7,Ann\n8,Bo\n"), ("orders.csv", "id,customer_id\n1,7\n2,7\n3,8\n")]
    guesses = [draft(space, *file) for file in files[::order]]
    assert any("shared with" in guess for guess in guesses[1])
    space.ingest()
    assert space.rows("select o.id, name from orders o join customers using (legal_entity_id) order by 1") == [
        ("1", "Ann"),
        ("2", "Ann"),
        ("3", "Bo"),
    ]


def test_two_lists_of_parties_may_be_of_two_systems(space):
    for name in ("shop_customers.csv", "crm_customers.csv"):
        draft(space, name, "id,name\n7,Ann\n")
    space.ingest()
    assert space.column("select count(*) from legal_entities") == [2]


@pytest.mark.slow
def test_synthea_encounters_meet_their_patients(space, test_data):
    for name in ("patients.csv", "encounters.csv"):
        assert space.command("init", "--from", shutil.copy(test_data / "data/synthea" / name, space.path))[0] == 0
    assert space.ingest()["status"] == "completed"
    assert space.column("select count(*) from legal_entities") == [27]
    met = "select count(*) from encounters e join patients p using (legal_entity_id) where e.patient = p.id"
    assert space.column(met) == [604]


RECORDS = {
    "the word in every row": 'country,series,2024,2025\nAruba,"Population, total",107,\nChad,"Population, total",200,\n',
    "a gap among amounts": "day,text,debit,credit\n2026-10-01,Rent,5,\n2026-10-02,Tea,6,\n2026-10-03,Balance transfer,,100\n",
    "ids that add up": "id,plan,amount\n1,Basic,10\n2,Plus,20\n3,Total Care,99\n4,Max,45\n",
}


@pytest.mark.parametrize("kind", RECORDS)
def test_a_word_for_totals_in_a_record_drafts_no_filter(space, kind):
    draft(space, "f.csv", RECORDS[kind])
    rows = RECORDS[kind].count("\n") - 1
    assert counts(space) == [{"read": rows, "created": rows}]


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("(2 rows)", "(12 rows)"),
        ("Total||", "Total||"),
        ("Closing balance as of 31.10.2026||7", "Closing balance as of 30.11.2026||8"),
    ],
)
def test_a_closing_line_is_filtered_on_later_nights_too(space, first, later):
    draft(space, "f.csv", f"id|name|n\n1|Ann|3\n2|Bob|4\n{first}\n")
    assert counts(space) == [{"read": 3, "filtered": 1, "created": 2}]
    assert space.counts(f"id|name|n\n1|Ann|3\n{later}\n") == {"read": 2, "filtered": 1, "unchanged": 1}


def test_one_short_row_is_damage_and_no_dialect(space):
    draft(space, "f.csv", "id,name,city,n\n1,a,Ely,3\n9,b,7\n2,c,Ely,4\n")
    assert counts(space) == [{"read": 3, "rejected": 1, "created": 2}]


def test_a_second_table_does_not_land_in_the_first(space):
    guesses = draft(space, "f.csv", "id,name,n\nA1,a,1\nA2,b,2\n\nregion,manager,city\nNorth,Ann,Ely\n")
    assert "Line 5 seems to start another table" in guesses[1]
    assert counts(space) == [{"read": 4, "rejected": 2, "created": 2}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("f.json", '{"columns": ["name", "city"], "index": [0, 1], "data": [["Ann", "Leeds"], ["Bob", "York"]]}'),
        ("f.json", '[["name", "B01001_001E"], ["Ann", "5024279"], ["Bob", "7"]]'),
        ("f.txt", "|name|n|\n|:---|---|\n|Ann|1|\n|Bob|2|\n"),
    ],
)
def test_tables_as_other_programs_print_them(space, name, content):
    draft(space, name, content)
    space.ingest()
    assert space.column("select name from f order by 1") == ["Ann", "Bob"]
