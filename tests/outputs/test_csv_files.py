"""A dataset's CSV file is safe to open in a spreadsheet, and goes when it is no longer declared."""

TEXT = {"id": "string", "v": "string"}


def test_formulas_are_defused_and_numbers_are_not(either):
    either.table(TEXT | {"n": "int"}, dataset={"adapters": [{"type": "csv", "columns": ["v", "n"]}]})
    either.load("id,v,n\n1,=1+1,-5\n2,+12125550100,\n3,@x,\n4,-2.5,\n5,-2+3,\n6,\\.,\n")
    assert (either.path / "out/t.csv").read_text() == "v,n\n'=1+1,-5\n+12125550100,\n'@x,\n-2.5,\n'-2+3,\n\\.,\n"


def test_a_csv_that_is_no_longer_declared_is_deleted(space):
    space.table(TEXT, dataset={"adapters": [{"type": "csv", "path": "old.csv"}]})
    space.load("id,v\n1,a\n")
    space.edit("datasets/t.yaml", "old.csv", "new.csv")
    space.rebuild()
    assert [path.name for path in (space.path / "out").glob("*.csv")] == ["new.csv"]
