title: Orders of a tea shop
natural_key: {strategy: field, fields: [order_id]}
fields:
  - {name: order_id, type: string, required: true}
  - {name: ordered_on, type: date, required: true}
  - {name: status, type: enum, required: true, values: [placed, shipped, cancelled]}
  - {name: total, type: decimal, precision: 10, scale: 2, minimum: 0}
  - {name: gift_note, type: string, sensitivity: restricted}
adapters:
  - {type: csv}
