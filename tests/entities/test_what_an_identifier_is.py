"""An identifier's country is part of it, and its Unicode form is not."""

import json
import unicodedata

import pytest

from rowcall import RowcallError
from tests.support.linking import groups, link
from tests.support.space import custom

NFC, NFD = (unicodedata.normalize(form, "café@example.org") for form in ("NFC", "NFD"))
CARD = {"uri": "gov", "type": "card", "value": "{{ msg.card }}", "country": "{{ msg.country }}"}
ROWS = "id,card,country\na,X1234567,US\nb,X1234567,FR\nc,X1234567, us\nd,X1234567,\ne,X1234567,N/A\nf,X1234567,NA\n"


@pytest.fixture
def cards(either):
    either.dataset("t", {"id": "string"})
    either.mapping("m", "t", None, mdm_input_config=custom(json.dumps({"identifiers": [CARD]}, indent=1)))
    either.mapping("person", "legal_entity", {"last_name": "{{ msg.id }}", "identifications": [CARD]})
    either.source("person", "m", path="inbox/{date}.csv")
    either.load(ROWS, "2026-03-01.csv")
    return either


@pytest.mark.slow
def test_one_number_of_two_countries_is_two_people(cards):
    assert groups(cards) == ["ac", "b", "de", "f"]
    assert cards.column("select country from legal_entity_identifications order by 1") == ["FR", "NA", "US", None]
    names = [cards.entity(name)["last_name"] for name in ("card@fr:X1234567", "gov:card@US:X1234567", "card@:X1234567")]
    assert names == ["b", "c", "e"]
    with pytest.raises(RowcallError, match="gov:card@FR"):
        cards.entity("gov:card:X1234567")
    assert "FR" in cards.command("entity", "show", "card@FR:X1234567")[1]

    def status(**country):
        claim = {"system": "gov", "value": "X123\u200b4567", **country}
        return cards.verify_entity("card@FR:X1234567", identifiers=[claim])["status"]

    assert [status(), status(country="fr"), status(country="US")] == ["verified", "verified", "not_verified"]
    cards.merge_entities("card@FR:X1234567", "card@NA:X1234567", "has both")
    cards.load(ROWS, "2026-03-02.csv")
    assert groups(cards) == ["ac", "bf", "de"]
    cards.split_entity("card@NA:X1234567")
    assert groups(cards) == ["ac", "b", "de", "f"]


@pytest.mark.slow
def test_an_erasure_keeps_out_only_its_own_country(cards):
    for name in ("card@US:X1234567", "card@:X1234567"):
        cards.erase(entity=name)
    batch = cards.load(ROWS, "2026-03-02.csv")
    assert (groups(cards), batch["filter_reasons"]["m"]) == (["b", "f"], {"erased": 4})


def test_a_country_in_only_one_of_two_mappings_fails_the_check(space):
    space.dataset("t", {"id": "string"})
    plain = {key: CARD[key] for key in ("uri", "type", "value")}
    space.mapping("m", "t", None, mdm_input_config=custom(json.dumps({"identifiers": [plain]}, indent=1)))
    space.mapping("person", "legal_entity", {"identifications": [CARD]})
    space.source("person", "m")
    (error,) = space.json("check")[1]["errors"]
    assert (error["code"], "`country`" in error["message"]) == ("identifiers_never_meet", True)


def test_unicode_twins_are_one_identifier(linked):
    linked.settings(identity={"blocked": [f"no.{NFD}"]})
    twins = {
        "a": f"email:{NFC}",
        "b": f"email:{NFD.upper()}",
        "c": f"email:\ufeff{NFC[:2]}\u00ad{NFC[2:]}\u200f",
        "d": "id:AB12",
        "e": "id:\uff21\uff22\uff11\uff12",
        "f": "id:AB\u200b12\u2060",
        "g": "id:102",
        "h": "id:10\u00b2",
        "i": "id:ab12",
        "x": "id:\u200b",
        "y": f"email:no.{NFC}",
    }
    link(linked, 1, **twins)
    assert (groups(linked), linked.rejected("code")) == (
        ["abc", "def", "g", "h", "i"],
        [("mdm_identifier_missing",)] * 2,
    )
    assert linked.entity(f"email:{NFD.upper()}")["identifiers"][0]["id_number"] == NFC
    linked.erase(entity=f"{NFD}\u200b")
    link(linked, 2, **twins)
    assert groups(linked) == ["def", "g", "h", "i"]
