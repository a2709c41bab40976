"""A dated file that came again with only its corrected row. `make.py` plays this with Rowcall 0.1.0."""


def play(space):
    space.table({"id": "string", "v": "int"}, path="inbox/f_{date}.csv")
    space.load("id,v\na,1\nb,1\nc,1\n", "f_2026-03-01.csv")
    space.load("id,v\nb,2\n", "f_2026-03-01.csv")
    space.load("id,v\nd,1\n", "f_2026-03-02.csv")
