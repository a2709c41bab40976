"""Mistakes in how a mapping uses its agents."""

from collections.abc import Iterable, Sequence

from rowcall.contracts.definitions.mapping import AGENTS, CONTEXT
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.errors import suggestion
from rowcall.contracts.liquid.analysis import Path
from rowcall.contracts.liquid.filters.custom import UNREPEATABLE
from rowcall.contracts.mappings.mapping import Enricher, Mapping, is_answer
from rowcall.contracts.schemas.inspection import SchemaInfo

_BUILT_IN_KEYS = ("size", "first", "last")


def check_agents(mapping: Mapping) -> Mistakes:
    for template in filter(None, (mapping.filter, mapping.record_type)):
        if any(map(is_answer, template.analysis.everything.reads)):
            message = (
                "This decides whether a row costs a call, so it runs before the agents and has no answers to read."
            )
            yield Mistake(template.place, "enrichment_too_early", message)
    indexes = {use.ai_agent_id: index for index, use in enumerate(mapping.declared.agents)}
    for turn, enricher in enumerate(mapping.agents):
        at = (AGENTS, indexes[enricher.agent.id], CONTEXT)
        mistakes = [*_unknown_answers(enricher.context.reads(), mapping, turn), *_check_input(enricher)]
        yield from (mistake.under(*at) for mistake in mistakes)
    for key, renderer in (("template_config", mapping.transform), ("mdm_input_config", mapping.mdm_input)):
        mistakes = list(_unknown_answers(renderer.reads() if renderer else (), mapping, len(mapping.agents)))
        yield from (mistake.under(key) for mistake in mistakes)


def _unknown_answers(reads: Iterable[Path], mapping: Mapping, turn: int) -> Mistakes:
    """Find reads of answers that do not exist. `turn` is how many agents have answered when the template runs."""
    agents = {enricher.agent.id: enricher.agent for enricher in mapping.agents}
    for slug, *keys in sorted(path[2:] for path in reads if is_answer(path) and path[2:]):
        if slug not in agents:
            yield Mistake((), "unknown_agent", f"This mapping has no agent `{slug}`. {suggestion(slug, agents)}")
        elif slug not in list(agents)[:turn]:
            message = f"`{slug}` has not answered yet. Only an agent with a higher `position` can read its answer."
            yield Mistake((), "enrichment_too_early", message)
        else:
            yield from _unknown_key(slug, SchemaInfo.of(agents[slug].output_schema), keys)


def _unknown_key(slug: str, info: SchemaInfo, keys: Sequence[str]) -> Mistakes:
    if not keys or not info.names:
        return
    if member := info.member(keys[0]):
        yield from _unknown_key(slug, member, keys[1:])
    elif keys[0] not in _BUILT_IN_KEYS:
        message = f"The `output_schema` of `{slug}` has no `{keys[0]}`. {suggestion(keys[0], info.names)}"
        yield Mistake((), "unknown_key", message)


def _check_input(enricher: Enricher) -> Mistakes:
    slug, info, outline = enricher.agent.id, SchemaInfo.of(enricher.agent.input_schema), enricher.context.outline
    for key in (key for key in outline.keys() if key not in info.names):
        message = f"The `input_schema` of `{slug}` has no `{key}`, so it is not sent. {suggestion(key, info.names)}"
        yield Mistake((), "undeclared_key", message)
    for key in info.required if outline.objects and not outline.computed else ():
        if key not in outline.keys():
            yield Mistake((), "required", f"`{slug}` requires `{key}`, which is never written. Write it.")
    used = {name for template in enricher.context.templates() for name in template.analysis.everything.filters}
    for name in sorted(used & UNREPEATABLE):
        yield Mistake((), "unstable_input", f"`{name}` would make each delivery a new input to pay for. Remove it.")
