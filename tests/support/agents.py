"""Agents, and mappings that use them, to define in a test."""

from tests.support.space import custom

AGENTS = "interoperability_contract_ai_agents"
FIELDS = {"id": "{{ msg.id }}", "label": "{{ msg.enrichment.tag.label }}"}


def shape(**properties):
    listed = {name: {"type": kind} if isinstance(kind, str) else kind for name, kind in properties.items()}
    return {"type": "object", "properties": listed, "required": list(listed)[:1]}


def use(slug="tag", position=0, text="msg.text"):
    return {
        "ai_agent_id": slug,
        "position": position,
        "context_mapping_config": custom(f'{{"text": "{{{{ {text} }}}}"}}'),
    }


def agent(space, model, slug="tag", **options):
    usual = {"endpoint": model.url, "api_key": "${MODEL_KEY}", "model": "small", "prompt": "Label it."}
    schemas = {"input_schema": shape(text="string"), "output_schema": shape(label="string")}
    space.write(f"agents/{slug}.yaml", usual | schemas | options)


def define(space, model, fields=FIELDS, uses=None, mapping=None, source=None, dataset=None, **options):
    agent(space, model, **options)
    space.dataset("t", {"id": "string", "label": {"type": "string", "required": True}}, **dataset or {})
    space.mapping("m", "t", fields, **{AGENTS: uses or [use()]}, **mapping or {})
    space.source("m", **source or {})


def texts(*words):
    return "id,text\n" + "".join(f"{number},{word}\n" for number, word in enumerate(words, 1))
