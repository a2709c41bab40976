"""Writes the report as one HTML page, which has no script and fetches nothing."""

from datetime import date, datetime
from pathlib import Path

import jinja2

from rowcall.contracts.reports import Attention
from rowcall.contracts.workspace.loading import Definitions
from rowcall.tasks.checks.warnings import counted
from rowcall.tasks.report import charts, days, sections, wording
from rowcall.tasks.report.files import FileLog
from rowcall.tasks.report.period import Period


def page(log: FileLog, definitions: Definitions, attention: list[Attention], now: datetime, since: date | None) -> str:
    period = Period.of(log.revisions, log.today, since)
    figures = sections.Sections(log, definitions, period)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": "{:,}".format, "counted": counted, "day": wording.day, "share": wording.share}
    templates.globals |= {"charts": charts, "wording": wording, "period": period, "STATUSES": days.STATUSES}
    templates.globals |= {"OUTCOMES": sections.OUTCOMES, "ENTITY_COUNTS": sections.ENTITY_COUNTS}
    return templates.get_template("page.html").render(
        title=log.source or definitions.root.name,
        now=now,
        attention=attention,
        sources=figures.sources(),
        entities=figures.entities(),
    )
