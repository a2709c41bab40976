"""Files that were overwritten. `make.py` plays this with Rowcall 0.1.0.

In `t`, a dated file came again with only its corrected row. In `u`, a snapshot removed a record that an upload had made.
"""


def play(space):
    space.table({"id": "string", "v": "int"}, path="inbox/f_{date}.csv")
    space.load("id,v\na,1\nb,1\nc,1\n", "f_2026-03-01.csv")
    space.load("id,v\nb,2\n", "f_2026-03-01.csv")
    space.load("id,v\nd,1\n", "f_2026-03-02.csv")
    space.dataset("u", {"id": "string", "v": "int"})
    space.ingest(dataset="u", file=space.write("seed.csv", "id,v\na,1\nb,1\nc,1\n"))
    space.mapping("m", "u", None, filter_template="{% if msg.v == '9' %}nine{% endif %}")
    space.source("m", name="whole", path="inbox/whole.csv", mode="snapshot")
    space.load("id,v\na,1\nb,1\nc,1\n", "whole.csv")
    space.load("id,v\na,1\nc,9\n", "whole.csv")
