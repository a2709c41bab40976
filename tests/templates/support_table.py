"""Writes docs/liquid-support.md from the code: `make support-table`."""

import os
from pathlib import Path

from rowcall.contracts.liquid.filters import FILTERS
from rowcall.contracts.liquid.template import Mode, Template
from tests.templates import golden

PATH = "docs/liquid-support.md"
TAGS = {
    "`assign`": "{% assign a = 1 %}",
    "`capture`": "{% capture a %}b{% endcapture %}",
    "`if`, `elsif`, `else`": "{% if a %}{% elsif b %}{% else %}{% endif %}",
    "`unless`": "{% unless a %}{% endunless %}",
    "`case`": "{% case a %}{% when 1, b %}{% endcase %}",
    "`for`, with `limit`, `offset`, `reversed`, `else`": "{% for a in b limit: 1 offset: 1 reversed %}{% else %}{% endfor %}",
    "`for` with `offset: continue`": "{% for a in b offset: continue %}{% endfor %}",
    "`break`, `continue`": "{% for a in b %}{% break %}{% continue %}{% endfor %}",
    "`echo`, `liquid`": "{% liquid echo a %}",
    "`comment`, `doc`, `#`, `raw`": "{% comment %}{% endcomment %}{% doc %}{% enddoc %}{% # a %}{% raw %}{% endraw %}",
    "`cycle`": "{% cycle 1, 2 %}",
    "`increment`, `decrement`": "{% increment a %}{% decrement a %}",
    "`ifchanged`": "{% ifchanged %}{% endifchanged %}",
    "`tablerow`": "{% tablerow a in b %}{% endtablerow %}",
}


def names(filters):
    return ", ".join(f"`{name}`" for name in sorted(filters))


def page(results):
    tags = (
        f"| {name} | {'row by row' if Template(source, Mode.PLAIN).obstacles else 'compiled'} |"
        for name, source in TAGS.items()
    )
    compiled = [result for result in results if result.is_compiled]
    lines = [
        "# Liquid support",
        "",
        "Generated from the code by `make support-table`. [Templates](templates.md) explains the terms.",
        "",
        "## Tags",
        "",
        "| Tag | Runs |",
        "|---|---|",
        *tags,
        "| `include`, `render` | refused, as a template cannot reach files |",
        "",
        "## Filters",
        "",
        "| Runs | Filters |",
        "|---|---|",
        f"| In Polars; odd arguments and values go once per distinct value | {names(name for name, each in FILTERS.items() if each.columns)}"
        " |",
        f"| Once per distinct value | {names(name for name, each in FILTERS.items() if not each.columns)} |",
        "",
        "## Conformance",
        "",
        "Against [golden-liquid](https://github.com/jg-rp/golden-liquid) (MIT), rendered as plain text:",
        "",
        "| Cases | Count |",
        "|---|---|",
        f"| All | {len(results)} |",
        f"| Pass | {sum(result.passes for result in results)} |",
        f"| Changed on purpose | {len(golden.DEPARTURES)} |",
        f"| Fail | {len(golden.FAILURES)} |",
        f"| Also run compiled, with their data as a row | {len(compiled)} |",
        f"| Of those, agree with the row-by-row result | {sum(result.agrees for result in compiled)} |",
        "",
        "These fail because python-liquid's parser accepts a template that the suite calls invalid:",
        "",
        *(f"- {name}" for name in golden.FAILURES),
        "",
        "These are changed by decimal arithmetic, which passes a blank through and rejects other text, or by `date`:",
        "",
        *(f"- {name}" for name in golden.DEPARTURES),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(PATH).write_text(page(golden.run_all(os.environ["ROWCALL_TEST_DATA"])))
