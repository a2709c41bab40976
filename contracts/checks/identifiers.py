"""Mistakes in the identifiers that mappings write."""

from collections.abc import Iterator, Sequence
from itertools import product

from rowcall.contracts.columns.values import to_text
from rowcall.contracts.definitions.builtin import IDENTIFICATIONS, IDENTIFIERS
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.identifiers import SPELLINGS
from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.analysis import Flow, Outline
from rowcall.contracts.liquid.reach import Reach
from rowcall.contracts.mapping import Mapping

_RECORD, _SUBJECT = ("template_config",), ("mdm_input_config",)
_DEEPEST_TEXT, _MOST_TEXTS = 6, 100


def identifier_gotchas(mapping: Mapping) -> Mistakes:
    for at, key, outline in _identifier_lists(mapping):
        yield from _list_gotchas(at, key, outline)


def _identifier_lists(mapping: Mapping) -> Iterator[tuple[tuple[str], str, Outline]]:
    if mapping.writes_entities and mapping.transform:
        yield _RECORD, IDENTIFICATIONS, mapping.transform.outline
    if mapping.mdm_input:
        yield _SUBJECT, IDENTIFIERS, mapping.mdm_input.outline


def _identifier_objects(outline: Outline, key: str) -> list[Outline]:
    lists = (member.element for member in outline.members(key) if member.element)
    return [Outline(objects=[members]) for element in lists for members in element.objects]


def _list_gotchas(at: tuple[str], key: str, outline: Outline) -> Mistakes:
    (other,) = SPELLINGS.keys() - {key}
    shape = f'"{key}": [{{{", ".join(names[0] for names in SPELLINGS[key])}}}]'
    if other in outline.keys():
        yield Mistake(
            at,
            "identifiers_confused",
            f"This template must write {shape}; `{other}` belongs to the other kind of template.",
        )
    elif at == _SUBJECT and outline.objects and key not in outline.keys():
        yield Mistake(at, "mdm_identifier_missing", f"This template names no identifier; write {shape}.")
    for identifier in _identifier_objects(outline, key):
        for names, others in zip(SPELLINGS[key], SPELLINGS[other], strict=True):
            places = [place for name in names for place in identifier.members(name)]
            if not places and others[0] in identifier.keys():
                yield Mistake(at, "identifiers_confused", f"`{others[0]}` is the spelling in `{other}`; write {shape}.")
            elif not any(place.computed or any(to_text(each).strip() for each in place.literals) for place in places):
                yield Mistake(
                    at,
                    "mdm_input_invalid",
                    f"An identifier has no `{names[0]}`, so its rows would be rejected; write {shape}.",
                )


def _kinds(mapping: Mapping, source: Source) -> set[tuple[str, str]] | None:
    """The uri and type of each identifier that a mapping writes; None where rows decide."""
    kinds: set[tuple[str, str]] = set()
    for _, key, outline in _identifier_lists(mapping):
        if not outline.objects or any(member.computed for member in outline.members(key)):
            return None
        for identifier in _identifier_objects(outline, key):
            uris, types = (_spellings(identifier, names, source.uri) for names in SPELLINGS[key][:2])
            if uris is None or types is None:
                return None
            kinds |= set(product(uris, types))
    return kinds


def identifier_values(mapping: Mapping, source: Source) -> Iterator[tuple[set[str], Flow]]:
    """The types that each identifier is known to have, and where its value comes from."""
    for _, key, outline in _identifier_lists(mapping):
        for identifier in _identifier_objects(outline, key):
            _, types, (value,) = SPELLINGS[key]
            yield _spellings(identifier, types, source.uri) or set(), identifier.flow_of(value)


def has_known_types(mapping: Mapping, source: Source) -> bool:
    return _kinds(mapping, source) is not None


def _spellings(identifier: Outline, names: Sequence[str], uri: str) -> set[str] | None:
    places = [place for name in names for place in identifier.members(name)]
    computed = [_texts(reach, each, uri) for place in places for reach, each in place.alternatives]
    texts = _union([{to_text(each) for place in places for each in place.literals}, *computed])
    return texts and {text.strip() for text in texts} - {""}


def _texts(reach: Reach, value: syntax.Expression | syntax.Body, uri: str, depth: int = 0) -> set[str] | None:
    """Every text that the template and the source's uri can make of a value; None where rows decide."""
    match value:
        case syntax.Literal(literal):
            return {to_text(literal)}
        case syntax.Variable() if reach.place(value) == ("source_uri",):
            return {uri}
        case syntax.Call("append" | "prepend" as name, arguments):
            parts: Sequence[syntax.Expression | syntax.Body] = arguments if name == "append" else arguments[::-1]
        case tuple() if not any(isinstance(step, syntax.For | syntax.RowByRow) for step in value):
            parts = [syntax.Literal(step.text) if isinstance(step, syntax.Text) else (step,) for step in value]
        case _:
            return None
    texts = {""}
    for part in parts:
        ends = depth < _DEEPEST_TEXT and _union(
            [_texts(reach, each, uri, depth + 1) for each in reach.alternatives(part)]
        )
        if not ends or len(texts) * len(ends) > _MOST_TEXTS:
            return None
        texts = {start + end for start in texts for end in ends}
    return texts


def _union(groups: list[set[str] | None]) -> set[str] | None:
    return None if None in groups else {text for group in groups for text in group or ()}


def unmet_identifiers(pairs: list[tuple[Source, Mapping]]) -> Iterator[tuple[Mapping, bool, Mistake]]:
    """Mappings whose subjects can never be an entity that another mapping describes, and whether that is sure."""
    kinds = {(source.id, mapping.id): _kinds(mapping, source) for source, mapping in pairs if mapping.has_subject}
    if None in kinds.values():
        return
    for source, mapping in pairs:
        reach = set(kinds.get((source.id, mapping.id)) or ())
        own = sorted(reach)
        while more := {kind for linked in kinds.values() if linked and linked & reach for kind in linked} - reach:
            reach |= more
        describing = {
            (there.id, other.id): kinds[there.id, other.id] or set() for there, other in pairs if other.writes_entities
        }
        if (
            mapping.writes_entities
            or not own
            or not describing
            or any(theirs & reach for theirs in describing.values())
        ):
            continue
        (there, other), theirs = max(describing.items(), key=lambda each: each[0][0] == source.id)
        if there == source.id or {part for kind in own for part in kind} & {part for kind in theirs for part in kind}:
            message = (
                f"Its identifiers ({_listed(own)}) can never meet those of `{other}` ({_listed(sorted(theirs))}), so"
                " its records would land on entities with no name. Write the same uri and type in both."
            )
            yield mapping, there == source.id, Mistake(_SUBJECT, "identifiers_never_meet", message)


def _listed(kinds: list[tuple[str, str]]) -> str:
    return ", ".join(f"{kind} at {uri}" for uri, kind in kinds)
