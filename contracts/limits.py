"""Every stated limit. docs/limits.md lists the same numbers."""

ROW_BYTES = 16 * 2**20
COLUMNS = 2_000
JSON_DEPTH = 32
HEADER_SEARCH_ROWS = 100
EXPANSION_RATIO = 250
EXPANSION_ALLOWANCE_BYTES = 64 * 2**20
WORKBOOK_BYTES = 2**30

# Postgres cannot index a value of more than about 2,700 bytes.
KEY_BYTES = 2_000
# Postgres cuts names at 63 bytes without a word.
NAME_BYTES = 63
DATASET_FIELDS = 1_000

DEFINITION_BYTES = 2**20
DEFINITION_NODES = 200_000

TEMPLATE_NESTING = 30
LOOP_PASSES = 100_000
OUTPUT_CHARACTERS = 2 * ROW_BYTES
NUMBER_DIGITS = 400
