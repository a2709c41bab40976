"""Over years of simulated files, the default checks are quiet on sound ones and catch those that are not.

Run with `-s` to see the counts.
"""

from collections import Counter
from datetime import datetime, timedelta
from random import Random

import pytest

from rowcall.tasks.checks.usual import Blanks, Count, expected_rows, usual_removals, was_filled
from tests.checks.feeds import HOLIDAYS, feeds

# In these, half or twice the rows is an ordinary day, so they only have to stay quiet.
UNPREDICTABLE = ("small", "erratic")
BLANK_SHARES = (0, 0.002, 0.3)
KEPT = 400


def judged(feed, random):
    """Counts the alarms for each sound file, and for the same file with half or twice its rows or a blanked column."""
    counts, seen = list(map(Count, feed.times, feed.draw(random))), Counter()
    columns = [
        [Blanks(rows, round(rows * share * random.uniform(0.5, 1.5))) for _, rows in counts] for share in BLANK_SHARES
    ]
    # The last column is filled so rarely that some sound files have no value in it.
    columns.append([Blanks(rows, rows - min(random.randrange(4), rows)) for _, rows in counts])
    for index, (time, rows) in enumerate(counts):
        expected = expected_rows(counts[max(index - KEPT, 0) : index], time, feed.is_whole)
        alarms = [expected is not None and not expected.allows(round(rows * factor)) for factor in (1, 0.5, 2)]
        is_blank = any(was_filled(column[:index], column[index]) for column in columns)
        blanked = was_filled(random.choice(columns[:-1])[:index], Blanks(rows, rows)) is not None
        seen.update(files=1, false=alarms[0] or is_blank, half=alarms[1], twice=alarms[2], blanked=blanked)
    return seen


@pytest.mark.slow
def test_few_sound_files_warn_and_most_bad_ones_do():
    by_feed = {name: judged(feed, Random(name)) for name, feed in feeds(years=5).items()}
    every = sum(by_feed.values(), Counter())
    telling = sum((seen for name, seen in by_feed.items() if name not in UNPREDICTABLE), Counter())
    for name, seen in (by_feed | {"all": every, "all but the unpredictable": telling}).items():
        print(f"{name:28}", dict(seen))
    assert every["false"] < 0.01 * every["files"]
    assert [name for name, seen in by_feed.items() if seen["false"] > 0.02 * seen["files"]] in ([], [HOLIDAYS])
    assert [fault for fault in ("half", "twice", "blanked") if telling[fault] < 0.95 * telling["files"]] == []


def daily(*rows):
    """Files from a Monday on."""
    return [Count(datetime(2026, 3, 9) + timedelta(days=day), count) for day, count in enumerate(rows)]


WEEK = [1000] * 5 + [100, 0]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([1000, 1000, 10], None),
        ([*WEEK[:5], 100], None),
        ([*WEEK, 500], 1000),
        ([*WEEK, *WEEK[:5], 100], None),
        ([*WEEK, *WEEK[:5], 1000], 100),
        ([*WEEK, 0], 1000),
        ([20] * 14 + [2], None),
        ([20] * 14 + [2000], 20),
        ([1000] * 14 + [500, 500], 1000),
        ([1000] * 14 + [500, 500, 500], None),
    ],
)
def test_what_is_expected_of_the_last_file(rows, expected):
    *earlier, file = daily(*rows)
    usual = expected_rows(earlier, file.time)
    assert (usual.rows if usual and not usual.allows(file.rows) else None) == expected


@pytest.mark.parametrize(
    ("earlier", "removed", "most"),
    [([0, 5], 1500, None), ([0, 5, 9], 1500, 9), ([0, 5, 9], 150, None), ([0, 900, 9], 1500, None)],
)
def test_far_more_removals_from_ten_thousand_rows(earlier, removed, most):
    assert usual_removals(earlier, removed, 10_000) == most
