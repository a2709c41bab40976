"""The order of the commands in `--help`: grouped by job, with the daily ones first."""

from cyclopts import App, Group

JOBS = {
    "Every day": ("status", "report", "ingest", "rejects", "batches", "up"),
    "Set up": ("init", "check", "try", "plan", "apply", "schemas"),
    "Look at the data": ("sql", "why", "entity", "document", "catalog", "registry"),
    "Mend": ("backfill", "reload", "rebuild", "deliver"),
    "Share": ("publish", "unpublish", "read", "interface", "pack"),
    "Keep and remove": ("hold", "prune", "erase", "copy"),
    "About": ("--help", "--version"),
}


def arrange(app: App) -> None:
    for job, names in JOBS.items():
        group = Group.create_ordered(job)
        for place, name in enumerate(names):
            app[name].group, app[name].sort_key = group, place
