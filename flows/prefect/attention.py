"""What a report's flow run shows in Prefect: what needs attention, and where the page is."""

from prefect.artifacts import create_markdown_artifact

from rowcall.contracts.markdown import escaped, table
from rowcall.contracts.reports import WrittenReport
from rowcall.tasks.checks.warnings import counted


def publish(report: WrittenReport) -> str:
    """Makes the run's artifact, and returns its message."""
    count = len(report["attention"])
    verdict = f"{counted(count, 'thing')} need{'s' * (count == 1)} attention." if count else "Nothing needs attention."
    message = f"{verdict} Wrote {report['file']}"
    rows = [(item["source"], item["message"], item["next"]) for item in report["attention"]]
    blocks = ["# Report", escaped(message), *([table(("source", "what", "next"), rows)] if rows else [])]
    create_markdown_artifact("\n\n".join(blocks), key="rowcall-report", description="What needs attention")
    return message
