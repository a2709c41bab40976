name: Shop export to order
resource_type: generic_table
generic_table_id: orders
# A filter writes nothing to keep a row, and a reason to skip it.
filter_template: '{% if msg.status == "Test" %}test order{% endif %}'
template_config:
  type: custom
  body: |
    {
      "order_id": "{{ msg.order }}",
      "ordered_on": "{{ msg.date | parse_date: "{M}/{D}/{YYYY}" }}",
      "status": "{{ msg.status | downcase }}",
      "total": {{ msg.total }},
      "gift_note": "{{ msg.note }}"
    }
# Who the order is about. The same uri and type as in customer.yaml, so both meet in one entity.
mdm_input_config:
  type: custom
  body: |
    {"identifiers": [{"uri": "{{ msg.source_uri }}", "type": "customer_id", "value": "{{ msg.customer }}"}]}
tests:
  - name: dates are month first
    row: {order: A1, date: 3/2/2026, status: Placed, total: "9.50", customer: C1}
    expect: {transformed: {ordered_on: 2026-03-02, status: placed}}
  - name: test orders are skipped
    row: {order: A2, status: Test}
    expect: {stage: filtered}
