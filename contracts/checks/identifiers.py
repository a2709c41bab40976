"""Mistakes in the identifiers that mappings write."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from rowcall.contracts.checks.two_parties import Listed, two_parties
from rowcall.contracts.columns.values import to_text
from rowcall.contracts.definitions.builtin import IDENTIFICATIONS, IDENTIFIERS
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import suggestion
from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.analysis import Lineage, Outline, Path, row_path
from rowcall.contracts.liquid.assignments import Assignments
from rowcall.contracts.mappings.identifiers import COUNTRY, SPELLINGS
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.contracts.mappings.mdm_input import known_keys
from rowcall.contracts.types.parties import EXAMPLE

_RECORD, _SUBJECT = ("template_config",), ("mdm_input_config",)
_DEEPEST_TEXT, _MOST_TEXTS = 6, 100


def check_identifiers(mapping: Mapping) -> Mistakes:
    for at, key, outline in _own_lists(mapping):
        yield from _check_holder(at, key, outline, needs_list=at == _SUBJECT)
    for field, outline in party_outlines(mapping):
        mistakes = _check_holder(_RECORD, IDENTIFIERS, outline, needs_list=not field.identified_by)
        for mistake in (*mistakes, *_check_is_object(outline)):
            yield Mistake(_RECORD, mistake.code, f"In `{field.name}`: {mistake.message}")


def _check_holder(at: tuple[str], key: str, outline: Outline, needs_list: bool) -> Mistakes:
    """Checks an object that lists identifiers under `key`."""
    yield from _check_list(at, key, outline, needs_list)
    yield from (Mistake(at, "identifiers_of_two_parties", message) for message in two_parties(_named(outline, key)))
    if key == IDENTIFIERS:
        yield from (Mistake(at, "unknown_mdm_key", message) for message in unknown_input_keys(outline))


def _check_is_object(outline: Outline) -> Mistakes:
    is_text = not outline.objects and any("to_json" not in flow.filters for flow in outline.computed)
    if is_text or outline.element or any(to_text(literal).strip() for literal in outline.literals):
        message = f"An entity field takes MDM input, not a plain value or a list; write {EXAMPLE}."
        yield Mistake(_RECORD, "mdm_input_invalid", f"{message} To pass on an object that the row has, use `to_json`.")


def party_outlines(mapping: Mapping) -> Iterator[tuple[Field, Outline]]:
    """Each `entity` field, with each outline of the MDM input that the template writes for it."""
    for field in mapping.dataset.party_fields:
        yield from (
            (field, outline) for outline in (mapping.transform.outline.members(field.name) if mapping.transform else ())
        )


def unknown_input_keys(outline: Outline) -> Iterator[str]:
    """A sentence of advice for each key that an MDM input writes to no effect."""
    known = known_keys()
    for key in outline.keys():
        # That one is reported as confused.
        if key not in (*known, IDENTIFICATIONS):
            yield f"MDM input has no key `{key}`, so its value is lost. {suggestion(key, known)}"


def _identifier_lists(mapping: Mapping) -> Iterator[tuple[tuple[str], str, Outline]]:
    yield from _own_lists(mapping)
    yield from ((_RECORD, IDENTIFIERS, outline) for _, outline in party_outlines(mapping) if outline.objects)


def _own_lists(mapping: Mapping) -> Iterator[tuple[tuple[str], str, Outline]]:
    """Those of the row's own subject."""
    if mapping.writes_entities and mapping.transform:
        yield _RECORD, IDENTIFICATIONS, mapping.transform.outline
    if mapping.mdm_input:
        yield _SUBJECT, IDENTIFIERS, mapping.mdm_input.outline


def _identifier_objects(outline: Outline, key: str) -> list[Outline]:
    lists = (member.element for member in outline.members(key) if member.element)
    return [Outline(objects=[members]) for element in lists for members in element.objects]


def _check_list(at: tuple[str], key: str, outline: Outline, needs_list: bool) -> Mistakes:
    (other,) = SPELLINGS.keys() - {key}
    example = f'"{key}": [{{{", ".join(names[0] for names in SPELLINGS[key])}}}]'
    if other in outline.keys():
        message = f"This template must write {example}; `{other}` belongs to the other kind of template."
        yield Mistake(at, "identifiers_confused", message)
    elif needs_list and outline.objects and key not in outline.keys():
        yield Mistake(at, "mdm_identifier_missing", f"This template names no identifier; write {example}.")
    known = [*(name for names in SPELLINGS[key] for name in names), COUNTRY]
    for identifier in _identifier_objects(outline, key):
        for name in (name for name in identifier.keys() if name not in known):
            message = f"An identifier has no key `{name}`, so its value is lost. {suggestion(name, known)}"
            yield Mistake(at, "unknown_mdm_key", message)
        for names in SPELLINGS[key]:
            places = [place for name in names for place in identifier.members(name)]
            if not any(
                place.computed or any(to_text(literal).strip() for literal in place.literals) for place in places
            ):
                message = f"An identifier has no `{names[0]}`, so its rows would be rejected; write {example}."
                yield Mistake(at, "mdm_input_invalid", message)


def _named(outline: Outline, key: str) -> list[Listed]:
    """What each identifier is called, where it has one type or reads one column."""
    listed = []
    for identifier in _identifier_objects(outline, key):
        places = [place for name in SPELLINGS[key][2] for place in identifier.members(name)]
        columns = {
            name for place in places for flow in place.computed for path in flow.reads for name in row_path(path)[-1:]
        }
        names = (_spellings(identifier, SPELLINGS[key][1], "") or set(), columns)
        is_conditional = "if" in _value_of(identifier, key).filters
        listed.append(Listed([name for some in names if len(some) == 1 for name in some], is_conditional))
    return listed


def known_kinds(mapping: Mapping, source: Source) -> set[tuple[str, str]] | None:
    """The (uri, type) of each identifier of a mapping's subject. None if they depend on the row."""
    return _kinds(_own_lists(mapping), source)


def knows_all_kinds(mapping: Mapping, source: Source) -> bool:
    """Whether the templates spell out the uri and type of every identifier, those of `entity` fields too."""
    if parties := mapping.dataset.party_fields:
        record = mapping.transform.outline if mapping.transform else Outline()
        is_computed = any(
            outline.computed for outline in (record, *(outline for _, outline in party_outlines(mapping)))
        )
        if is_computed or not record.objects or any(field.identified_by for field in parties):
            return False
    return _kinds(_identifier_lists(mapping), source) is not None


def _kinds(lists: Iterable[tuple[tuple[str], str, Outline]], source: Source) -> set[tuple[str, str]] | None:
    kinds: set[tuple[str, str]] = set()
    for _, key, outline in lists:
        if not outline.objects or any(member.computed for member in outline.members(key)):
            return None
        for identifier in _identifier_objects(outline, key):
            uris, types = (_spellings(identifier, names, source.uri) for names in SPELLINGS[key][:2])
            if uris is None or types is None:
                return None
            kinds |= set(product(uris, types))
    return kinds


def may_write_country(mapping: Mapping) -> bool:
    """Whether any of a mapping's identifiers has a `country`, or may have one from the row's own keys."""
    for _, key, outline in _own_lists(mapping):
        places = [outline, *(part for member in outline.members(key) for part in (member, member.element) if part)]
        if (
            not outline.objects
            or any(place.computed or COUNTRY in place.keys() for place in places[1:])
            or outline.computed
        ):
            return True
    return False


def unequal_countries(pairs: list[tuple[Source, Mapping]]) -> Iterator[tuple[Mapping, bool, Mistake]]:
    """Yield (mapping, is_sure, mistake) where one mapping gives a kind of identifier a `country` and one does not."""
    written = [
        (kind, COUNTRY in identifier.keys(), at, mapping)
        for source, mapping in pairs
        for at, key, outline in _identifier_lists(mapping)
        for identifier in _identifier_objects(outline, key)
        for kind in product(*(sorted(_spellings(identifier, names, source.uri) or ()) for names in SPELLINGS[key][:2]))
    ]
    with_country = {kind: mapping.id for kind, has_country, _, mapping in written if has_country}
    settled = {(kind, mapping.id) for kind, has_country, _, mapping in written if has_country}
    for kind, _, at, mapping in written:
        if kind in with_country and (kind, mapping.id) not in settled:
            settled.add((kind, mapping.id))
            message = (
                f"It writes {_listed({(kind[0], kind[1])})} with no `country`, and `{with_country[kind]}` with one, so"
                " the two can never meet. Write `country` in both, or in neither."
            )
            yield mapping, True, Mistake(at, "identifiers_never_meet", message)


def identifier_values(mapping: Mapping, source: Source) -> Iterator[tuple[set[str], Lineage]]:
    """Yield each identifier's known types, and the lineage of its value: the columns and filters that it comes from."""
    for _, key, outline in _identifier_lists(mapping):
        for identifier in _identifier_objects(outline, key):
            yield _spellings(identifier, SPELLINGS[key][1], source.uri) or set(), _value_of(identifier, key)


def _value_of(identifier: Outline, key: str) -> Lineage:
    usual, other = SPELLINGS[key][2]
    return identifier.lineage_of(usual) | identifier.lineage_of(other)


def reads_beside_values(outline: Outline, key: str) -> set[Path] | None:
    """What identifiers read for their other keys, and not for their values. None if a type depends on the row."""
    lists, (uris, types, _) = outline.members(key), SPELLINGS[key]
    identifiers = _identifier_objects(outline, key)
    is_computed = outline.computed or any(part.computed for place in lists for part in (place, place.element) if part)
    if is_computed or any(_spellings(identifier, types, "") is None for identifier in identifiers):
        return None
    return {
        path
        for identifier in identifiers
        for name in (*uris, *types, COUNTRY)
        for path in identifier.lineage_of(name).reads - _value_of(identifier, key).reads
    }


def _spellings(identifier: Outline, names: Sequence[str], uri: str) -> set[str] | None:
    """Every text that these keys of an identifier can hold; None if that depends on the row."""
    places = [place for name in names for place in identifier.members(name)]
    computed = [_texts(assignments, value, uri) for place in places for assignments, value in place.alternatives]
    texts = _union([{to_text(literal) for place in places for literal in place.literals}, *computed])
    return texts and {text.strip() for text in texts} - {""}


def _texts(
    assignments: Assignments, value: syntax.Expression | syntax.Body, uri: str, depth: int = 0
) -> set[str] | None:
    """Every text that a value can be, given the template and the source's uri. None if it depends on the row."""
    match value:
        case syntax.Literal(literal):
            return {to_text(literal)}
        case syntax.Variable() if assignments.place(value) == ("source_uri",):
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
            [_texts(assignments, alternative, uri, depth + 1) for alternative in assignments.alternatives(part)]
        )
        if not ends or len(texts) * len(ends) > _MOST_TEXTS:
            return None
        texts = {start + end for start in texts for end in ends}
    return texts


def _union(groups: list[set[str] | None]) -> set[str] | None:
    return None if None in groups else {text for group in groups for text in group or ()}


def unmet_identifiers(pairs: list[tuple[Source, Mapping]]) -> Iterator[tuple[Mapping, bool, Mistake]]:
    """Yield (mapping, is_sure, mistake) where a mapping's identifiers can match none that an entity mapping writes."""
    kinds = {(source.id, mapping.id): known_kinds(mapping, source) for source, mapping in pairs if mapping.has_subject}
    if None in kinds.values():
        return
    writers = [(source.id, mapping.id) for source, mapping in pairs if mapping.writes_entities]
    for source, mapping in pairs:
        written = kinds.get((source.id, mapping.id)) or set()
        linked = set(written)
        while more := {kind for group in kinds.values() if group and group & linked for kind in group} - linked:
            linked |= more
        is_met = any(linked.intersection(kinds[writer] or ()) for writer in writers)
        if mapping.writes_entities or not written or not writers or is_met:
            continue
        other_source, other = max(writers, key=lambda writer: writer[0] == source.id)
        wanted, is_sure = kinds[other_source, other] or set(), other_source == source.id
        if is_sure or {part for kind in written for part in kind} & {part for kind in wanted for part in kind}:
            message = (
                f"Its identifiers ({_listed(written)}) can never meet those of `{other}` ({_listed(wanted)}), so"
                " its records would land on entities with no name. Write the same uri and type in both."
            )
            yield mapping, is_sure, Mistake(_SUBJECT, "identifiers_never_meet", message)


def _listed(kinds: set[tuple[str, str]]) -> str:
    return ", ".join(f"{kind} at {uri}" for uri, kind in sorted(kinds))
