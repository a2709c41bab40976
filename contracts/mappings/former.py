"""Earlier versions of a mapping, which still know an erased subject's rows once today's spells them anew."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from rowcall.contracts.definitions.builtin import IDENTIFICATIONS, IDENTIFIERS
from rowcall.contracts.definitions.document import Document
from rowcall.contracts.definitions.mapping import MappingFile
from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.analysis import Outline
from rowcall.contracts.liquid.assignments import setters_in
from rowcall.contracts.liquid.message import INJECTED
from rowcall.contracts.mappings.compiler import MappingCompiler
from rowcall.contracts.mappings.mapping import Mapping, paths_read
from rowcall.contracts.mappings.renderers import Renderer

SUBJECT = "% subject"
_TEMPLATES = ("template_config", "mdm_input_config")


class FormerMapping(NamedTuple):
    mapping: Mapping
    """Today's mapping, with the earlier record and MDM templates."""
    respelled: frozenset[str]
    """The `entity` fields, and `SUBJECT`, whose first identifier it made from columns that still identify them.

    One that came from other columns was a mistake about who is meant, and must keep no row out.
    """


def former_mappings(mapping: Mapping, versions: Iterable[dict[str, Any]], known_by: set[str]) -> list[FormerMapping]:
    """Those of the registry's `versions` that wrote the fields `known_by`, or an identifier, in another way."""
    fields = sorted(known_by | set(mapping.dataset.natural_key.fields))

    def spelling(version: Mapping, parties: Iterable[str]) -> list[object]:
        written = [*((version.transform, (name,)) for name in fields), *(_listing(version, name) for name in parties)]
        return [_wording(*place) for place in written]

    parties = [SUBJECT, *(field.name for field in mapping.dataset.party_fields)]
    formers, seen = [], []
    for earlier in filter(None, (_compiled(mapping, version) for version in versions)):
        respelled = [name for name in parties if _is_same_party(earlier, mapping, name)]
        written = spelling(earlier, respelled)
        if written != spelling(mapping, respelled) and written not in seen:
            formers.append(FormerMapping(earlier, frozenset(respelled)))
            seen.append(written)
    return formers


def _compiled(mapping: Mapping, version: dict[str, Any]) -> Mapping | None:
    """The mapping with a registered version's templates. None if that had other rows, or does not compile."""
    if version.get("for_each") != mapping.declared.for_each:
        return None
    configs = {name: version[name] for name in _TEMPLATES if name in version}
    configs |= {
        name: config | {"file": None, "body": version["templates"][name]}
        for name, config in configs.items()
        if config.get("file")
    }
    target = mapping.declared.model_dump(by_alias=True, include={"id", "resource_type", "generic_table_id", "for_each"})
    compiler = MappingCompiler(Path(), Document(mapping.id), MappingFile.model_validate(target | configs))
    earlier = compiler.compile({mapping.dataset.id: mapping.dataset}, {})
    return earlier and replace(mapping, transform=earlier.transform, mdm_input=earlier.mdm_input)


def _listing(mapping: Mapping, party: str) -> tuple[Renderer | None, Sequence[str]]:
    """The template that lists a party's identifiers, and the keys that lead to the list."""
    if party != SUBJECT:
        return mapping.transform, (party, IDENTIFIERS)
    return (mapping.transform, (IDENTIFICATIONS,)) if mapping.writes_entities else (mapping.mdm_input, (IDENTIFIERS,))


def _outlines(renderer: Renderer, keys: Sequence[str]) -> list[Outline]:
    outlines = [renderer.outline]
    for key in keys:
        outlines = [member for outline in outlines for member in outline.members(key)]
    return outlines


def _is_same_party(earlier: Mapping, mapping: Mapping, party: str) -> bool:
    (before, keys), (now, _) = _listing(earlier, party), _listing(mapping, party)
    if before is None or now is None:
        return False
    objects = [members for listed in _outlines(before, keys) if listed.element for members in listed.element.objects]
    first = {path for members in objects[:1] for member in members.values() for path in paths_read(member.lineage)}
    read = {path for listed in _outlines(now, keys) for path in paths_read(listed.lineage)}
    # Where the templates do not show it, keeping the erased out comes first.
    return not read or first - {(name,) for name in INJECTED} <= read


def _wording(renderer: Renderer | None, keys: Sequence[str]) -> object:
    """What a template says at these keys, apart from where in its text it says it."""
    if renderer is None or not (renderer.has_outline and (outlines := _outlines(renderer, keys))):
        return renderer and [template.source for template in renderer.templates()]
    return [list(_parts(outline)) for outline in outlines]


def _parts(outline: Outline) -> Iterator[object]:
    yield outline.lineage, outline.literals
    for assignments, body in outline.texts:
        for node in syntax.walk((body, *setters_in(assignments.body))):
            words = [value for value in vars(node).values() if isinstance(value, str)]
            yield node if isinstance(node, syntax.Literal) else (type(node), words)
    for members in outline.objects:
        yield [(key, list(_parts(member))) for key, member in members.items()]
    yield from _parts(outline.element) if outline.element else ()
