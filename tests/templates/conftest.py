import pytest

# `increment` keeps a template off the compiled path.
ROW_BY_ROW = "{% capture unused %}{% increment n %}{% endcapture %}"


@pytest.fixture(params=["", ROW_BY_ROW], ids=["compiled", "row by row"])
def render(space, request):
    """The value that a piece of template gives `v`, or the code that the row fails with."""
    space.settings(timezone="America/New_York")
    space.dataset("t", {"v": "json"}, key=None)
    space.source("m", occurred_at="at", uri="src")

    def run(value, prelude="", **row):
        space.mapping("m", "t", f'{request.param}{prelude}{{"v": {value}}}')
        result = space.try_mapping("m", row)
        run.errors = result["errors"]
        return result["transformed"]["v"] if result["stage"] else result["errors"][0]["code"]

    return run
