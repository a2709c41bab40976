"""Finds a list of identifiers that names two parties, such as a patient and a provider, and so would merge them."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

from rowcall.contracts.definitions.model import snake_case

ADVICE = "List only the subject's own identifiers, and name the other party in a field of type `entity`."

_CARERS = "provider doctor physician practitioner clinician prescriber nurse surgeon dentist gp pcp npi payer insurer"
_SELLERS = "seller merchant salesperson sales_rep store"
# Only roles that are never one party in a row. A customer may well be a vendor, or an employee.
_OTHER_PARTIES = {
    "patient": f"{_CARERS} organization organisation facility guardian",
    "member": f"{_CARERS} employer",
    "customer": _SELLERS,
    "buyer": f"{_SELLERS} vendor supplier",
    "employee": "employer manager supervisor",
    "student": "teacher school parent guardian",
    "child": "parent guardian mother father",
    "sender": "recipient receiver",
    "payer": "payee",
    "debtor": "creditor",
    "borrower": "lender guarantor",
    "tenant": "landlord",
    "driver": "passenger rider",
    "guest": "host",
}
_ROLES = {*_OTHER_PARTIES, *" ".join(_OTHER_PARTIES.values()).split()}
# Words that say what kind of value a role's identifier is.
_PLAIN_WORDS = {"id", "identifier", "no", "nr", "num", "number", "code", "key", "ref", "uuid", "email", "phone"}
_QUALIFIERS = {"attending", "billing", "ordering", "referring", "rendering", "treating", "primary"}


class Listed(NamedTuple):
    """One identifier of a template's list."""

    names: Sequence[str]
    """Its type, and then the column that its value comes from, as far as the template shows them."""
    is_conditional: bool


def two_parties(listed: Sequence[Listed]) -> Iterator[str]:
    """Yields one message, if the names of two identifiers that a row lists together are those of different parties."""
    roles = [next(((name, role) for name in one.names if (role := _role(name))), None) for one in listed]
    named = [(*role, one.is_conditional) for role, one in zip(roles, listed, strict=True) if role]
    for (name, role, is_conditional), (other_name, other_role, is_other_conditional) in permutations(named, 2):
        # Two conditional ones may be the arms of one `if`.
        if other_role in _OTHER_PARTIES.get(role, "").split() and not (is_conditional and is_other_conditional):
            yield f"`{name}` and `{other_name}` name two parties, which this list would make one entity. {ADVICE}"
            return


def _role(name: str) -> str | None:
    """The role that a name such as `ProviderId` stands for. `provider_patient_id` has none."""
    words = [word for word in snake_case(name).split("_") if word and word not in _PLAIN_WORDS | _QUALIFIERS]
    role = "_".join(words).removesuffix("_npi")
    return role if role in _ROLES else None
