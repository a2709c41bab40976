"""Guesses which columns of a sample identify the person or company that a row is about, and which hold secrets."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import yaml

from rowcall.contracts.definitions.builtin import GOVERNMENT_IDENTIFIERS
from rowcall.tasks.draft.types import SECRETS, Guess

_PARTIES = "patient|customer|client|member|user|person|employee|contact|student|donor|vendor|supplier"
_names_a_party = re.compile(f"({_PARTIES})(_(?:id|no|number))?").fullmatch
_lists_parties = re.compile(f"(?:^|_)({_PARTIES})s?(?:_(?:data|list|master|export))?$").search
_EMAILS = ("email", "e_mail", "email_address")
_ANY_UUID = "urn:uuid"


class Identifier(NamedTuple):
    """An identifier that a drafted mapping writes for an entity."""

    uri: str
    type: str
    dataset: str
    """The dataset whose mapping writes it."""
    field: str = ""

    @property
    def is_in_its_master(self) -> bool:
        """Whether `dataset` is the main list of what this identifies, as `customers` is for a `customer_id`."""
        return self.type.rpartition("_")[0] == listed_party(self.dataset)


def drafted_identifiers(root: Path) -> Iterator[Identifier]:
    """Find the identifiers that a workspace's drafted mappings write. Other mappings are ignored."""
    for path in sorted(root.glob("mappings/*.yaml")):
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError):
            mapping = yaml.safe_load(path.read_text("utf-8"))
            for identifier in mapping["mdm_input_config"]["fields"]["identifiers"]:
                if "{" not in identifier["uri"]:
                    yield Identifier(identifier["uri"], identifier["type"], mapping["generic_table_id"])


def listed_party(dataset: str) -> str | None:
    """Guesses from a dataset's name what kind of person or company it lists: `patient` for `patients`. Else None."""
    return match[1] if (match := _lists_parties(dataset.replace("people", "person"))) else None


def names_another_party(guess: Guess, dataset: str) -> bool:
    """Whether this is the id of a party that the dataset's name does not mention, as `customer_id` in `payments`."""
    return bool((party := _names_a_party(guess.name)) and party[1] not in dataset)


def identifiers(guesses: list[Guess], dataset: str, known: Sequence[Identifier]) -> Iterator[Identifier]:
    """Choose a sample's identifiers: one party's id, then any government numbers and email addresses.

    `known` are the identifiers that the workspace's other mappings write.
    """
    if party_id := next(_party_ids(guesses, dataset), None):
        yield _shared(party_id, known)
    for name in (guess.name for guess in guesses):
        if name in _EMAILS:
            yield Identifier("mailto", "email", dataset, name)
        elif name in GOVERNMENT_IDENTIFIERS:
            yield Identifier(dataset, name, dataset, name)


def _party_ids(guesses: list[Guess], dataset: str) -> Iterator[Identifier]:
    listed = listed_party(dataset)
    for guess in sorted(guesses, key=lambda guess: guess.name not in ("id", "uuid", f"{listed}_id")):
        is_uuid = guess.type({}) == "uuid"
        # A UUID is the same party in any system. A number such as 7 is one only within its own.
        uri = _ANY_UUID if is_uuid else dataset
        if listed and guess.name in ("id", "uuid"):
            yield Identifier(uri, f"{listed}_id", dataset, guess.name)
        elif (party := _names_a_party(guess.name)) and (party[2] or is_uuid):
            yield Identifier(uri, party[1] + (party[2] or "_id"), dataset, guess.name)


def _shared(identifier: Identifier, known: Sequence[Identifier]) -> Identifier:
    """Gives `identifier` the `uri` of a `known` one if one's dataset lists the parties and the other's refers to them.

    Otherwise returns it unchanged. Two datasets that both list them may come from two systems, so share no `uri`.
    """
    alike = [other for other in known if other.type == identifier.type and other.uri != _ANY_UUID]
    masters = [other for other in alike if other.is_in_its_master]
    if identifier.uri == _ANY_UUID or (masters and identifier.is_in_its_master):
        return identifier
    uris = {other.uri for other in (alike if identifier.is_in_its_master else masters)}
    return identifier._replace(uri=uris.pop()) if len(uris) == 1 else identifier


def is_secret(guess: Guess) -> bool:
    """Whether a column holds secrets, by its values or its name. A flag such as `passport_lost` does not."""
    return guess.holds_secrets or bool(SECRETS.search(guess.name) and not guess.only_counts)
