uri: shop.example.org
path: inbox/orders_{date}.csv
schedule: "0 2 * * *"
mappings: [customer, order]
