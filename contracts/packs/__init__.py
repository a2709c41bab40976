"""Packs: versioned sets of definitions, installed and changed as a whole."""

MANIFEST_FILE, LOCK_FILE = "mdbase-pack.yaml", "mdbase.lock.yaml"
INVALID, CONFLICT = "invalid_type_pack", "type_pack_conflict"
APPLY_FAILED, STALE = "type_pack_apply_failed", "concurrent_modification"

MOST_RESOURCES = 1_000
MOST_ENTRIES = 10_000
MOST_BYTES = 64 * 2**20
