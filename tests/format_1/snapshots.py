"""Three snapshots, of which the second removed 15 records. Only in `timed` do rows have a time of their own."""


def snapshot(count):
    return "id,v,at\n" + "".join(f"k{number},1,2026-03-01\n" for number in range(count))


def play(space):
    for name, options in {"timed": {"occurred_at": "at"}, "plain": {}}.items():
        space.dataset(name, {"id": "string", "v": "int"})
        space.source(name, name=name, path=f"inbox/{name}_{{date}}.csv", mode="snapshot", **options)
        for day, count in ((5, 100), (7, 85), (8, 85)):
            space.load(snapshot(count), f"{name}_2026-03-0{day}.csv")
