"""What the report on a year of five sources costs beside `check`, and how large it is."""

from benchmarks import year
from benchmarks.measure import slowdown, timed
from benchmarks.targets import verdict

MOST_BYTES = 2_000_000


def compare(bench, days=365):
    workspace = year.build(bench.folder / "year", days)

    def command(name):
        return lambda: [timed("-m", "rowcall", name, folder=workspace)[0]]

    (report,), (check,) = bench.medians(command("report"), command("check"))
    work, size = f"The report on {days} days of five sources", (workspace / "report.html").stat().st_size
    yield verdict(slowdown(work, report, "check", check), "under 3", report.seconds < 3 * check.seconds)
    yield verdict(("Its size", f"{size / 1e6:.2f} MB", "", ""), "under 2 MB", size < MOST_BYTES)
