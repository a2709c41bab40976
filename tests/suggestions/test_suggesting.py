"""`entity suggest` lists the duplicates that share no identifier, and merges only those that it is asked to."""

import csv
import io
import shutil
import sys

import openpyxl
import polars as pl
import pytest

from rowcall import RowcallError
from tests.suggestions.steward import by_rows, decide, entity_ids, load, made_up, merged, read
from tests.support.space import Space

KNOWN = """id,first_name,last_name,date_of_birth,email,phone,street
ada1,Adaline,Quist,1961-04-09,aq@example.org,+1 415 555 0101,=7 Fell Road
ada2,Adalnie,Quist,1961-04-09,aq@example.org,+1 415 555 0101,=7 Fell Road
zoe1,Zoë,Müller,1975-01-30,zm@example.org,+1 415 555 0102,"3 Rue; ""Haute"", Est"
zoe2,ZOE,Muller,1975-01-30,zm@example.org,+1 415 555 0102,3 Rue Haute Est
twin1,Maya,Okafor,2011-06-02,,+1 415 555 0103,18 Linden Way
twin2,Ruth,Okafor,2011-06-02,,+1 415 555 0103,18 Linden Way
twin3,,Okafor,2011-06-02,,+1 415 555 0103,18 Linden Way
rhyme1,Jayden,Brandt,2014-09-17,,+1 415 555 0104,92 Orchard Lane
rhyme2,Kayden,Brandt,2014-09-17,,+1 415 555 0104,92 Orchard Lane
close1,Francis,Yilmaz,1990-02-11,francis.y@example.org,+1 415 555 0105,5 Quay Street
close2,Frances,Yilmaz,1990-02-11,frances.y@example.org,+1 415 555 0105,5 Quay Street
father,Walter,Ibsen,1950-03-03,,+1 415 555 0106,40 Harbour View
son,Walter,Ibsen,1981-11-24,,+1 415 555 0106,40 Harbour View
"""
RELATIVES = {
    "twin1 twin2": "twins",
    "rhyme1 rhyme2": "twins",
    "close1 close2": "twins",
    "father son": "parent_and_child",
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    others = made_up(200, duplicates=0).drop("truth", "town", "postcode", "region")
    rows = pl.concat([pl.read_csv(KNOWN.encode(), infer_schema=False), others], how="diagonal")
    space = load(Space(tmp_path_factory.mktemp("people")), rows)
    space.suggested = space.suggest_entities(space.path / "pairs.csv")
    return space


@pytest.fixture
def town(original, tmp_path):
    return Space(shutil.copytree(original.path, tmp_path / "town"))


def test_pairs_come_best_first_with_their_evidence_and_nothing_is_merged(original):
    pairs = original.suggested["pairs"]
    probabilities, ada = [pair["probability"] for pair in pairs], by_rows(pairs)["ada1 ada2"]
    assert probabilities == sorted(probabilities, reverse=True)
    assert ada["probability"] > 0.99
    assert ada["values"]["first_name"] == ["Adaline", "Adalnie"]
    assert ada["evidence"] == dict.fromkeys(original.suggested["fields"], "same") | {"first_name": "close"}
    assert original.suggested["fields"] == [
        "first_name",
        "last_name",
        "date_of_birth",
        "email",
        "phone",
        "address.street",
    ]
    assert (merged(original), original.entity_rules()["rules"]) == ([], [])


def test_twins_and_a_parent_and_child_are_marked(original):
    marks = {rows: pair["mark"] for rows, pair in by_rows(original.suggested["pairs"]).items() if "twin3" not in rows}
    assert marks == RELATIVES | {"ada1 ada2": None, "zoe1 zoe2": None}


def test_the_file_has_every_pair_undecided_and_no_formula(original):
    rows = read(original.path / "pairs.csv")
    assert [row["decision"] for row in rows] == [""] * original.suggested["pair_count"]
    assert by_rows(rows)["ada1 ada2"]["address.street_1"] == "'=7 Fell Road"
    assert [cell for row in rows for cell in row.values() if cell.startswith(("=", "@", "+1 "))] == []
    assert (original.path / "pairs.csv").stat().st_mode & 0o077 == 0


def test_accepting_leaves_relatives_for_review_and_can_be_undone(town):
    before = town.rows("select * from legal_entities order by all"), entity_ids(town)
    code, printed, _ = town.command("entity", "suggest", "--accept-above", "0.9", "--reason", "first pass")
    assert (code, merged(town)) == (0, ["ada1 ada2", "zoe1 zoe2"])
    assert "marked parent_and_child" in printed
    assert "rowcall entity undo set-1" in printed
    assert "first pass" in town.command("entity", "rules")[1]
    assert "Entities back: 2." in town.command("entity", "undo", "set-1")[1]
    assert (town.rows("select * from legal_entities order by all"), entity_ids(town)) == before


@pytest.mark.slow
def test_a_decided_pair_is_not_suggested_or_accepted_again(town):
    town.review_entities(
        decide(town, "ada1 different ada2", "father same son", "twin1 different twin2", "twin3 same twin2")
    )
    result = town.suggest_entities(accept_above=0.9)
    assert sorted(by_rows(result["pairs"])) == ["close1 close2", "rhyme1 rhyme2"]
    assert merged(town) == ["father son", "twin2 twin3", "zoe1 zoe2"]


@pytest.mark.slow
def test_restricted_values_are_shown_only_on_request(town):
    town.settings(identity={"restricted": ["date_of_birth", "address", "row"]})
    secrets, file = ["1961-04-09", "Fell Road", "ada1"], town.path / "pairs.csv"
    printed = town.command("entity", "suggest", "--out", file, "--json")[1]
    assert [secret for secret in secrets if secret in printed + file.read_text()] == []
    assert read(file)[0]["date_of_birth_evidence"] == "same"
    file.chmod(0o644)
    town.suggest_entities(file, restricted=True)
    assert [secret for secret in secrets if secret not in file.read_text()] == []
    assert file.stat().st_mode & 0o077 == 0


def as_text(delimiter, encoding, start=""):
    def save(rows, path):
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows(rows)
        path.write_bytes((start + text.getvalue().rstrip()).encode(encoding, "replace"))
        return path

    return save


def as_workbook(rows, path):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path.with_suffix(".xlsx"))
    return path.with_suffix(".xlsx")


@pytest.mark.parametrize(
    "save",
    [
        as_text(",", "utf-8-sig"),
        as_text(";", "cp1252"),
        as_text("\t", "utf-16"),
        as_text(";", "cp1251", "sep=;\r\n"),
        as_workbook,
    ],
)
def test_the_file_survives_a_spreadsheet(town, save):
    rows = by_rows(read(town.path / "pairs.csv"))
    for name, decision in {"ada1 ada2": "SAME", "zoe1 zoe2": " Same ", "father son": "Different"}.items():
        rows[name]["decision"] = decision
    table = [["Notes", *reversed(rows["ada1 ada2"])]]
    table += [["Проверено по телефону, всё верно", *reversed(row.values())] for row in reversed(rows.values())]
    result = town.review_entities(save(table, town.path / "saved.csv"))
    assert (result["same"], result["different"], result["undecided"]) == (2, 1, len(rows) - 3)
    assert merged(town) == ["ada1 ada2", "zoe1 zoe2"]


def test_decisions_that_are_not_applied_are_not_written_over(town):
    file = decide(town, "ada1 same ada2")
    code, _, error = town.command("entity", "suggest", "--out", file)
    assert (code, "not applied" in error, read(file)[0]["decision"]) == (2, True, "same")


@pytest.mark.parametrize(
    "options", ["--accept-above 99", "--accept-above 0", "--accept-above nan", "--out a.xlsx", "--limit=-1"]
)
def test_a_wrong_option_is_named(original, options):
    code, _, error = original.command("entity", "suggest", *options.split())
    assert (code, options[:5] in error) == (2, True)


def test_without_splink_the_extra_is_named(original, monkeypatch):
    monkeypatch.setitem(sys.modules, "splink", None)
    code, _, error = original.command("entity", "suggest")
    assert (code, "`match` extra" in error) == (2, True)


def test_too_few_entities_are_said_to_be(space):
    with pytest.raises(RowcallError, match="too few entities to train on: 0 have"):
        space.suggest_entities()
    nameless = Space(space.path / "nameless")
    with pytest.raises(RowcallError, match="give them fields, such as `last_name`"):
        load(nameless, made_up(60, duplicates=0).select("id")).suggest_entities()
    with pytest.raises(RowcallError, match="too few people to train on: 20 have"):
        load(space, made_up(20, duplicates=0)).suggest_entities()


@pytest.mark.slow
def test_one_field_with_no_value_twice_gives_no_pair_and_says_why(space):
    result = load(space, made_up(60, duplicates=0).select("id", "email")).suggest_entities(space.path / "pairs.csv")
    assert (result["pairs"], "Only one field" in result["notes"][0]) == ([], True)
    assert space.review_entities(space.path / "pairs.csv")["set"] is None
