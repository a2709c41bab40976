"""Beneficial owners, of whom one's share changed and one sold up. `make.py` plays this with Rowcall 0.1.0."""

from tests.support.space import subject

HEADER = "person,firm,share,op\n"


def play(space):
    business = {"business_uri": "u", "business_id_type": "firm", "business_id_number": "{{ msg.firm }}"}
    fields = business | {"percentage": "{{ msg.share }}"}
    space.mapping("own", "beneficial_owner", fields, mdm_input_config=subject("person"), record_type="{{ msg.op }}")
    space.source("own", path="inbox/{date}.csv")
    space.load(HEADER + "P1,F1,60,\nP2,F1,40,\nP1,F2,100,\nP3,F3,100,\n", "2026-03-01.csv")
    space.load(HEADER + "P1,F1,100,\nP2,F1,,deleted\n", "2026-03-02.csv")
    space.merge_entities("firm:F1", "firm:F2")
