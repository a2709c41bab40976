name: Shop export to customer
resource_type: legal_entity
filter_template: '{% if msg.status == "Test" %}test order{% endif %}'
template_config:
  type: custom
  body: |
    {
      "legal_entity_type": "business",
      "business_name": "{{ msg.name }}",
      "email": "{{ msg.email | downcase }}",
      "identifications": [
        {"uri": "{{ msg.source_uri }}", "id_type": "customer_id", "id_number": "{{ msg.customer }}"}
      ]
    }
