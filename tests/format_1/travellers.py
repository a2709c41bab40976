"""Trips whose travellers Rowcall 0.1.0 grouped wrongly: it knew no countries, types or Unicode forms."""

import unicodedata

NFC, NFD = (unicodedata.normalize(form, "café@example.org") for form in ("NFC", "NFD"))
ROWS = f"""id,type,kind,value,country,email
us,,card,X1234567,US,
fr,,card,X1234567,FR,
de,,card,Y7654321,DE,
erased card,,card,Z1111111,GB,
nfd,,email,{NFD},,
nfc,,email,{NFC},,
erased email,,email,z\u200b{NFD},,
staff,,staff,S1,,staff@example.org
crm,,crm,C1,,\u200bstaff@example.org
owner,individual,person,P1,,shop@example.org
firm,business,email,shop@example.org,,
"""
MAPPING = """generic_table_id: trips
template_config: {type: identity}
mdm_input_config:
  type: custom
  body: |
    {"legal_entity_type": "{{ msg.type }}", "identifiers": [
      {"uri": "u", "type": "{{ msg.kind }}", "value": "{{ msg.value }}", "country": "{{ msg.country }}"},
      {"uri": "u", "type": "email", "value": "{{ msg.email }}"}]}
"""


def play(space):
    space.dataset("trips", {"id": "string"})
    space.write("mappings/trip.yaml", MAPPING)
    space.source("trip", name="trips", path="inbox/trips_{date}.csv")
    space.load(ROWS, "trips_2026-03-01.csv")
    for value in ("Z1111111", f"z\u200b{NFD}"):
        space.erase(entity=value)
