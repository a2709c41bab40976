"""Dated files of ids and values, for the tests that take something back."""

DATED = "inbox/f_{date}.csv"
FIELDS = {"id": "string", "v": "int"}


def night(space, day, rows, **options):
    """Loads `rows`, written as `a1 b2`, as the file of that day in March. Returns its batch."""
    lines = "".join(f"{row[0]},{row[1:]}\n" for row in rows.split())
    return space.load("id,v\n" + lines, f"f_2026-03-{day:02}.csv", **options)


def live(space, dataset="t"):
    return " ".join(space.column(f"select id || v from {dataset} order by id"))


def history(space, key):
    """Each version's day and value."""
    return space.rows(f"select day(_valid_from at time zone 'UTC'), v from t_history where id = '{key}' order by 1")


def changes(report, dataset="t"):
    return [tuple(batch["changes"][dataset].values()) for batch in report["batches"]]
