"""Names stay apart as deployments, and stay text in Markdown."""

import random

import yaml
from markdown_it import MarkdownIt

from rowcall import Workspace
from rowcall.contracts.messages import as_markdown
from rowcall.flows.prefect.names import OTHER_FLOWS, source_deployments


def test_each_source_has_a_deployment_of_its_own():
    names = source_deployments(["replay", "ingest-replay", "r&d", "r-d", "jobs.py", "shop"])
    assert list(names.values()) == ["ingest-ingest-replay", "ingest-replay", "ingest-r-d", "r-d", "jobs-py", "shop"]


def test_init_deploys_a_source_that_is_named_like_another_deployment(tmp_path):
    Workspace.init(root := tmp_path / "space")
    path = root / "prefect.yaml"
    path.write_text(path.read_text() + "- {name: nightly, entrypoint: mine.nightly}\n")
    (root / "sources/ingest-replay.yaml").write_text((root / "sources/shop.yaml").read_text())
    for name in ("backfill", "nightly", "replay"):
        (sample := tmp_path / f"{name}.csv").write_text("id,n\n1,2\n")
        Workspace.init(root, sample)
    deployments = yaml.safe_load(path.read_text())["deployments"]
    sources = {one["name"]: one["parameters"]["sources"] for one in deployments if "parameters" in one}
    assert sources == {
        "shop": ["shop"],
        "ingest-backfill": ["backfill"],
        "nightly": ["nightly"],
        "ingest-ingest-replay": ["replay"],
    }
    assert {one["name"] for one in deployments} >= set(OTHER_FLOWS)


def test_a_message_makes_no_markup_but_code():
    draw, parser = random.Random(1), MarkdownIt().enable(["table", "strikethrough"])
    pieces = ["`", "`", "a", " ", "*", "_", "|", "\\", "<b>", "[a](b)", "![", "~~", "#", "-", "&amp;", "\n"]
    for _ in range(2000):
        message = "x" + "".join(draw.choices(pieces, k=8))
        _, inline, _ = parser.parse(as_markdown(message))
        assert {token.type for token in inline.children} <= {"text", "code_inline"}, message
    assert parser.renderInline(as_markdown("No `a_b` or `a|b`.")) == "No <code>a_b</code> or “a|b”."
