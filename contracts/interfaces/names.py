"""The fixed names of a view through an interface."""

DATASET, RECORD_ID, NATURAL_KEY = IDENTITY = ("_dataset", "_record_id", "_natural_key")
"""The columns of a view that say which record a row is."""
RECORD_INVALID = "data_contract_record_invalid"
