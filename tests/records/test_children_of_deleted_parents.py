"""Children go with their parent's tombstone, whichever source that comes from."""

import pytest


@pytest.mark.slow
def test_a_tombstone_from_another_source_removes_the_children_as_of_its_date(either):
    def items():
        return either.column("select order_id || sku from items order by 1")

    either.dataset("orders", {"id": "string"})
    either.dataset("items", {"order_id": "string", "sku": "string"}, ("order_id", "sku"))
    either.mapping("order", "orders", {"id": "{{ msg.id }}"})
    either.mapping("cancel", "orders", {"id": "{{ msg.id }}"}, record_type="deleted")
    item = {"order_id": "{{ msg.id }}", "sku": "{{ item }}"}
    either.mapping("item", "items", item, for_each="/skus", parent_key=["order_id"])
    either.source("order", "item", path="inbox/orders_{date}.jsonl")
    either.source("cancel", name="cancelled", path="inbox/cancelled_{date}.csv")
    either.load('{"id": "A", "skus": ["x", "y"]}\n{"id": "B", "skus": ["x"]}\n', "orders_2026-03-01.jsonl")

    batch = either.load("id\nA\nC\n", "cancelled_2026-03-05.csv")
    assert (items(), batch["notes"]) == (
        ["Bx"],
        ["Their parents are deleted, so 2 of the records of items were removed."],
    )
    either.load('{"id": "C", "skus": ["z"]}\n', "orders_2026-03-02.jsonl")
    either.reload("items")
    assert items() == ["Bx"]
    either.revert(batch["batch_id"])
    assert items() == ["Ax", "Ay", "Bx", "Cz"]
