"""`init --from` drafts definitions that load the file, or names the flag that it needs."""

import json
from decimal import Decimal

import pytest
import yaml

from rowcall import Workspace
from tests.support.fee_files import workbook

DRAFTS = {
    "Orders 2026-03-01.csv": (
        "Report\nOrder No;Zip;Customer ID;Placed;Total;Paid;Qty;E-mail;SSN;batch_id;if\n"
        "1001;02155;7;13.03.2026;1.234,50;yes;2;a@x.example;999-11-2222;b;\n1002;10001;7;01.03.2026;9,5;no;10;;;b;\n",
        {
            "order_no": "VARCHAR",
            "zip": "VARCHAR",
            "placed": "DATE",
            "total": "DECIMAL(38,4)",
            "paid": "BOOLEAN",
            "qty": "BIGINT",
        },
    ),
    "events.jsonl": (
        '{"at": "2026-03-01T10:00:00Z", "tags": ["a"], "row": 1.125}\n{"at": null, "tags": "[]", "x y": 1}',
        {"at": "TIMESTAMP WITH TIME ZONE", "tags": "JSON", "row": "DECIMAL(38,9)"},
    ),
    "fees.xlsx": (workbook("Fees", top=2), {"id": "VARCHAR", "day": "DATE"}),
}


@pytest.mark.parametrize("name", DRAFTS)
def test_drafted_definitions_load_their_file(space, tmp_path, name):
    content, types = DRAFTS[name]
    drafted = Workspace.init(tmp_path / "drafted", space.write(name, content))
    (dataset,) = drafted.check()["datasets"]
    (batch,) = drafted.ingest()["batches"]
    assert (batch["status"], batch["mappings"][f"load_{dataset}"]["created"]) == ("completed", 2)
    assert (
        dict(drafted.sql(f"select column_name, column_type from (describe {dataset})").rows()).items() >= types.items()
    )
    if dataset == "orders":
        assert drafted.sql("select natural_key, zip, month(placed), total from orders order by 1").row(1) == (
            "1002",
            "10001",
            3,
            Decimal("9.5"),
        )
        assert drafted.entity("customer_id:7")["record_counts"] == {"orders": 2}
        assert "999-11" not in (drafted.path / "out/orders.csv").read_text()


def drafted(space, name, content, *flags):
    """The type of each drafted field, or else the error's message."""
    code, printed = space.json("init", "--from", space.write(f"samples/{name}", content), *flags)
    if code:
        return printed["errors"][0]["message"]
    dataset = yaml.safe_load((space.path / f"datasets/{name.partition('.')[0]}.yaml").read_text())
    return {each["name"]: each["type"] for each in dataset["fields"]}


def created(space):
    return {
        batch["source"]: [counts["created"] for counts in batch["mappings"].values()]
        for batch in space.ingest()["batches"]
    }


@pytest.mark.slow
def test_the_header_is_the_row_of_names_above_the_values(space):
    headers = {
        "name\nSmith, John\nCher\n": "name",
        "name\nSmith, John\nDoe, Jane\n": "name",
        "amount\n12,50\n3,20\n": "amount",
        "Report,Sales,Q1\nid,name,amt\n1,a,5\n2,b,6\n": "id name amt",
        "Sales, by region, by month, final\nname,amt\na,5\nb,6\n": "name amt",
        "Sales,North\n\nname,amt\na,5\nb,6\n": "name amt",
        "Staff,North,\nname,city,role\na,b,c\nd,e,f\n": "name city role",
        "Printed,2026-03-01\nname,amt\na,n/a\nb,6\n": "name amt",
        ",Billing,\nid,city,zip\n1,a,5\n2,b,6\n": "id city zip",
        "region,2025,2026\nN,5,6\nS,7,8\n": "region 2025 2026",
        ",a,b\n0,x,1.5\n1,y,NaN\n": "column_1 a b",
        "id,name\n1,a\n2,b\n\x1a": "id name",
        "Printed,2026-03-01\nid,day,n\n1,2026-01-01,1\n2,2026-01-02,1\n": "id day n",
        "Account;DE12\nFrom;01.03.2026\nTo;31.03.2026\n\nday;text;amt\n13.03.2026;a;1\n14.03.2026;b;2\n": "day text amt",
        ",a,b\nx,y,z\nu,v,w\n": "column_1 a b",
    }
    found = [" ".join(drafted(space, f"f{at}.csv", content)) for at, content in enumerate(headers)]
    assert found == list(headers.values())
    assert list(created(space).values()) == [[2]] * len(headers)


@pytest.mark.slow
def test_a_refusal_names_the_flag_that_lifts_it(space):
    rows = [{"id": 1}, {"id": 2}]
    cases = [
        ("a.csv", "1,Ann,5.00\n2,Bob,6.00\n", "`--columns`", ["--columns", "id,name,fee"]),
        ("b.csv", "Sales,North\nname,amt\na,5\nb,6\n", "`--header-row`", ["--header-row", 2]),
        ("c.xlsx", workbook("March", "April"), "(March, April). Name one with `--sheet`", ["--sheet", "april"]),
        ("d.json", json.dumps({"a": rows, "b": rows}), "`--records-at`", ["--records-at", "/b"]),
        (
            "e.csv",
            "\n".join(["name", "Иванов", "Петров"]).encode("cp1251"),
            "windows-1251 than windows-1252. Set `--encoding` to",
            ["--encoding", "windows-1251"],
        ),
    ]
    for name, content, cause, flags in cases:
        assert cause in drafted(space, name, content)
        assert isinstance(drafted(space, name, content, *flags), dict)
    assert created(space) == {name: [2] for name in "abcde"}
    assert list(drafted(space, "f.csv", "id,Note,note\n1,a,b\n")) == ["id", "note", "note_2"]
    assert "`--delimiter`: write `tab`" in drafted(space, "g.csv", "id\n1\n", "--delimiter", '"')
    assert Workspace.init(space.path / "twin", space.path / "samples/c.xlsx", sheet="April").check()["datasets"]
    assert space.command("init", "--sheet", "April")[0] == 2


def test_a_drafted_type_loses_nothing(space):
    text = "version,mixed,price,sex,country,paid,flag\n1.10,$5.00,$5.00,F,NO,Y,true\n1.1,€5.00,$6,F,NO,N,true\n"
    assert list(drafted(space, "a.csv", text).values()) == [
        *("string", "string", "decimal", "string", "string", "boolean", "boolean")
    ]
    days = "mixed,day\n13/02/2026,13/02/2026\n02/14/2026,01/02/2026\n"
    assert drafted(space, "c.csv", days) == {"mixed": "string", "day": "date"}
    rows = [{"version": "1.10", "n": "7", "price": "1.50", "kg": 1.5}, {"version": "1.2", "price": "2.00", "kg": 2}]
    assert list(drafted(space, "b.json", json.dumps(rows)).values()) == ["string", "string", "decimal", "decimal"]


def test_any_header_can_be_drafted(space):
    header = 'a}}b,a_b,{% x,"say ""it\'s""",a\\b,\u200bid,{{ y }}'
    assert list(drafted(space, "a.csv", f"{header}\na,b,c,d,e,f,g\n"))[-2] == "id"
    space.ingest()
    assert space.sql("select * from a").row(0)[:7] == tuple("abcdefg")


def test_a_drafted_source_keeps_to_the_array_of_its_sample(space):
    drafted(space, "a.json", json.dumps({"errors": [], "data": [{"id": "1"}]}))
    assert space.counts(json.dumps({"errors": [{"id": "e"}], "data": []}), "a.json") == {}


def test_codes_currencies_footers_and_nesting(space):
    text = "day;item;price;fee;sent_at\n15.10.2026;4006381333931;£10;1,50 EUR;1790000000\n"
    text += "16.10.2026;5012345678900;£11;2,00 EUR;1790000001\nEndsaldo;;£21;;\n"
    assert list(drafted(space, "a.csv", text).values()) == ["date", "string", "decimal", "decimal", "long"]
    space.write("inbox/a.csv", text.replace("£11", "$11"))
    assert space.ingest()["batches"][0]["filter_reasons"] == {"load_a": {"totals": 1}}
    assert space.rejected() == [(3, "other_currency")]
    drafted(space, "b.json", '[{"id": 1, "lines": [{"n": 1}]}]')
    assert "`for_each`" in (space.path / "datasets/b.yaml").read_text()
    deployments = yaml.safe_load((space.path / "prefect.yaml").read_text())["deployments"]
    assert [each["name"] for each in deployments if "parameters" in each] == ["a", "b"]
    space.write("prefect.yaml", "deployments: []\n")
    assert "add it there by hand" in space.command("init", "--from", space.write("c.csv", "id\n1\n"))[2]


def test_a_drafted_source_takes_the_next_file_of_its_series(space):
    series = {
        "bank": ("bank_2026-10.csv", "bank_2027-01.csv"),
        "export": ("export0099.csv", "export0100.csv"),
        "log": ("log_20261001T093000Z.csv", "log_20261002T110501Z.csv"),
        "sales_eu": ("Sales Oct 2026 EU.csv", "Sales Nov 2026 EU.csv"),
        "s3_x": ("s3 {x}_Q4-2026.csv", "s3 {x}_Q1-2027.csv"),
    }
    for first, second in series.values():
        Workspace.init(space.path, space.write(first, "id\n1\n"))
        space.write(f"inbox/{second}", "id\n2\n")
    space.write("inbox/bank_fees.csv", "id\n3\n")
    assert sorted(batch["source"] for batch in space.ingest(dry_run=True)["batches"]) == sorted([*series] * 2)
    space.source("bank", name="bank", path="${HOME}/bank_{month}.csv")
    assert "`{month}` is not a placeholder" in space.command("check")[2]
