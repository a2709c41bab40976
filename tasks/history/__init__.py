"""Makes each key's versions follow from the ledger, whichever order its files came in."""
