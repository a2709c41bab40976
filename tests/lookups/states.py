"""A workspace whose stores look up their state. The stores' source sorts first, so only the lookup orders the two."""

import yaml

STATE = {"dataset": "states", "key": "{{ msg.state }}"}
STATES = "name,code,active,pin\nMaine,ME,yes,hush1\nOhio,OH,no,hush2\n"
SECRET = {"type": "string", "sensitivity": "restricted"}


def declare(space, fields=None, storage="table", **options):
    states = {"name": "string", "code": "string", "active": "boolean", "pin": SECRET}
    space.dataset("states", states, ["name"], storage=storage)
    space.dataset("stores", {"id": "string", "code": "string", "pin": SECRET})
    fields = fields or {"id": "{{ msg.id }}", "code": "{{ lookup.state.code }}"}
    space.mapping("m", "stores", fields, **{"lookups": {"state": STATE}} | options)
    space.source("m", name="shops", path="inbox/*")
    space.source("states", name="states", path="states.csv")
    space.write("states.csv", STATES)
    return space


def extend(space, name, **keys):
    space.write(name, yaml.safe_load((space.path / name).read_text()) | keys)
