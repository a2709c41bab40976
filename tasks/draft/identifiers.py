"""Which columns of a sample say whom its rows are about, and which hold secrets."""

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
    uri: str
    type: str
    dataset: str
    """The one whose mapping writes it."""
    field: str = ""

    @property
    def is_in_its_master(self) -> bool:
        """Whether its dataset lists the parties that it names, as `customers` does for a `customer_id`."""
        return self.type.rpartition("_")[0] == listed_party(self.dataset)


def drafted_identifiers(root: Path) -> Iterator[Identifier]:
    """Those that a workspace's mappings write in the way that a draft does. Other mappings are passed over."""
    for path in sorted(root.glob("mappings/*.yaml")):
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError):
            mapping = yaml.safe_load(path.read_text("utf-8"))
            for identifier in mapping["mdm_input_config"]["fields"]["identifiers"]:
                if "{" not in identifier["uri"]:
                    yield Identifier(identifier["uri"], identifier["type"], mapping["generic_table_id"])


def listed_party(dataset: str) -> str | None:
    """`patient` for a dataset named `patients`."""
    return match[1] if (match := _lists_parties(dataset.replace("people", "person"))) else None


def names_another_party(guess: Guess, dataset: str) -> bool:
    """Whether this is the id of a party that the dataset's name does not mention, as `customer_id` in `payments`."""
    return bool((party := _names_a_party(guess.name)) and party[1] not in dataset)


def identifiers(guesses: list[Guess], dataset: str, known: Sequence[Identifier]) -> Iterator[Identifier]:
    """One party's own id first; with none, a government number or an email address stands in.

    `known` are the identifiers that the workspace's other mappings write.
    """
    if own := next(_party_ids(guesses, dataset), None):
        yield _shared(own, known)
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


def _shared(own: Identifier, known: Sequence[Identifier]) -> Identifier:
    """A list of parties and a file that refers to them use one `uri`. Two lists may be of two systems, and do not."""
    alike = [other for other in known if other.type == own.type and other.uri != _ANY_UUID]
    masters = [other for other in alike if other.is_in_its_master]
    uris = {other.uri for other in (masters if not own.is_in_its_master else [] if masters else alike)}
    return own._replace(uri=uris.pop()) if len(uris) == 1 and own.uri != _ANY_UUID else own


def is_secret(guess: Guess) -> bool:
    """By its name, unless it only counts or flags, as `passport_lost` does; or by what its values hold."""
    return guess.holds_secrets or bool(SECRETS.search(guess.name) and not guess.only_counts)
