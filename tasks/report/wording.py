"""Plain words for each code.

Stored messages are not shown: a refusal may quote a header that was a row, a check its sum, and a template its input.
"""

from datetime import date, datetime, timedelta
from typing import NamedTuple

from rowcall.contracts.definitions.check import BLANKS, ROWS, SUM
from rowcall.tasks.checks.warnings import counted

STAGES = {
    "read": "reading the line",
    "filter": "deciding whether to skip it",
    "enrich": "looking up other data",
    "transform": "making the record",
    "validate": "checking the values",
    "mdm": "identifying whom it is about (MDM)",
    "resolve": "matching it to a person or business",
    "upsert": "storing the record",
    "deliver": "sending it to a webhook",
}
KINDS = {
    "source_overdue": "Overdue",
    "file_refused": "Refused",
    "warning": "Warning",
    "open_rejections": "Rejected rows",
    "webhook_waiting": "Not yet sent",
    "entity_conflicts": "Identity conflict",
}


def _table(**texts: str) -> dict[str, str]:
    """Texts by code. A name may join several codes with two underscores."""
    return {code: text for codes, text in texts.items() for code in codes.split("__")}


_REFUSALS = _table(
    max_rejected="Too many rows were bad.",
    max_deleted="Too many records would have been removed.",
    removals_undone="Loading it again would have brought back records that it removed.",
    check_failed="A check on the whole file failed.",
    blank_field="A field that is always filled was blank throughout.",
    missing_column="A column is missing, or has been renamed.",
    reordered_header="The columns change their order partway through.",
    file_empty__empty_snapshot="There are no rows.",
    file_unreadable__library_failed="The content is damaged, or could not be opened.",
    encoding_unknown__encoding_mismatch="The text's encoding is unclear, or not the agreed one.",
    header_not_found__unknown_delimiter="No line of column names was found.",
    trailer_missing="The closing line is missing, so the end may be cut off.",
    manifest_missing__manifest_invalid="The control file is missing, or cannot be read.",
    file_too_large__row_too_large__too_many_columns="A limit on size was passed.",
    sheet_ambiguous__sheet_not_found__records_ambiguous__records_not_found__archive_ambiguous=(
        "It is not clear which part holds the rows."
    ),
    file_changed="The content changed while it was being read.",
    snapshot_date_shared="Two full exports have the same date.",
    source_unreachable="The server did not answer.",
    archive_unusable="No copy could be kept in the archive.",
    max_calls__agent_unavailable="The language model could not answer for every row.",
)
_WARNINGS = _table(
    unusual_rows="There were far more or fewer rows than usual.",
    unusual_removals="Far more records were removed than usual.",
    blank_field="A field that is usually filled was blank throughout.",
    check_failed="A check on the whole file failed.",
    all_stale="Every row was older than what was already loaded.",
    conflicting_keys="Rows with the same key had different values.",
    invalid_blanked="Some values did not fit, and were left blank.",
    lookup_empty="A table that is looked up has no records.",
    not_corrected="An earlier version of the file could not be taken back.",
    maybe_cut_off="The end may be cut off, so no record was removed.",
    lines_above_header__extra_header_rows="Lines around the column names were passed over.",
    header_like_row="The first row looks like more column names.",
    dated_ahead="The file's name has a date in the future.",
    partly_backfilled="Only some of the file's rows were loaded again after a change.",
    trailer_among_rows="Lines that look like the closing line stood among the rows.",
    unnamed_column="A column with no name has values, which were not read.",
    unread_array="A list of records was not read.",
    unfed_field="A field has no column to fill it.",
)


def refusal(code: str) -> str:
    return _REFUSALS.get(code, f"The reason is {code}.")


def warning(code: str) -> str:
    return _WARNINGS.get(code, f"It is {code}.")


_RESEND = "Correct the rows, and send the file again."
_ALLOW = "Correct the values. If they are right, change the field's definition and replay."
_MAPPING = "Mend the mapping, and replay."
_OF_FIELDS = _table(
    required="is blank, but is required",
    invalid_int__invalid_long="is not a whole number",
    invalid_decimal__invalid_double="is not a number",
    invalid_date="is not a date in the agreed form",
    invalid_time="is not a time of day in the agreed form",
    invalid_timestamp="is not a date and time in the agreed form",
    invalid_email="is not one e-mail address",
    invalid_boolean="is neither yes nor no",
    invalid_uuid="is not a UUID",
    invalid_json="is not JSON",
    invalid_base64="is not base64",
    invalid_string__invalid_enum="holds several values in place of one",
    ambiguous_date="could be read as more than one date",
    ambiguous_number="could be read as more than one number",
    skipped_hour="is a time that the clocks skipped",
    other_currency__unlisted_currency="has a currency that is not expected",
    leading_zeros="has leading zeros, which a number would lose",
    rounded_by_spreadsheet="has lost digits in a spreadsheet",
    nul_character__unstorable_character="holds a character that cannot be stored",
    schema_mismatch="does not have the agreed structure",
    undeclared_key="is not a field of the dataset",
    relation_not_found="refers to a record that does not exist",
)
# Their messages start with the field's rule, in words that come from its definition alone.
_RULES = {"not_in_enum", "below_minimum", "above_maximum", "too_short", "too_long", "pattern_mismatch"}
_RULES |= {"too_precise", "out_of_range"}
_OF_ROWS = _table(
    too_few_cells="The line has too few cells",
    too_many_cells="The line has too many cells",
    misplaced_quote__unclosed_quote__doubtful_quote="A quotation mark is out of place",
    repeated_header="The line repeats the column names",
    above_header="The line stands above the column names",
    totals_row="The line looks like totals or a note",
    maybe_cut_off="The last line may be cut off",
    uncalculated_formula__error_cell="A cell holds a formula's error, or no result",
    invalid_json__not_an_object__not_an_array="The row is not JSON of the agreed shape",
    invalid_occurred_at__too_precise="The row's time is blank, ahead, or not in the agreed form",
    lookup_not_found="A code is not in the table that is looked up",
    unknown_record_type="The kind of change is not a known one",
    key_too_long="The key is too long",
    undeclared_key="The row has a field that the dataset lacks",
    mdm_identifier_missing="Nothing identifies the person or business",
    rounded_by_spreadsheet="An identifier has lost digits in a spreadsheet",
    identity_conflict="The identifier belongs to more than one person or business",
    duplicate_key="The row creates a record that exists",
    retry_exhausted="The webhook never took the change",
    payload_refused__endpoint_refused="The webhook refused the change",
    adapter_removed="The webhook was removed",
)
_REMEDIES = _table(
    required="Fill it in, and send the file again.",
    lookup_not_found="Correct the code, or add it to that table and replay.",
    relation_not_found="Send the missing record, and replay.",
    mdm_identifier_missing="Supply an identifier, and send the file again.",
    identity_conflict="Merge them if they are one, and replay. Otherwise give each its own identifier.",
    rounded_by_spreadsheet="Export the file again, without saving it in a spreadsheet.",
    totals_row__repeated_header__above_header="Leave the line out, or discard it.",
    undeclared_key="Leave it out, or add it to the dataset and replay.",
    duplicate_key="Send it as an update, or give it a key of its own.",
    filter_failed__transform_failed__mdm_input_render_failed__context_failed__lookup_failed=_MAPPING,
    agent_failed__invalid_answer="Replay, to ask the language model again.",
)


class Explained(NamedTuple):
    """Why rows were rejected, and what to do. With a `field`, the `problem` goes on from its name."""

    field: str | None
    problem: str
    remedy: str


def rejection(stage: str, code: str, field: str | None, message: str) -> Explained:
    remedy = _REMEDIES.get(code, "Mend the webhook, and replay." if stage == "deliver" else _RESEND)
    if field and code in _RULES and message.startswith(f"`{field}` "):
        rule = message.removeprefix(f"`{field}` ").partition("; " if code != "pattern_mismatch" else "\0")[0]
        return Explained(field, rule.removesuffix(".").replace("`", ""), _ALLOW)
    if field and code in _OF_FIELDS:
        return Explained(field, _OF_FIELDS[code], remedy)
    return Explained(None, _OF_ROWS.get(code, f"It failed while {STAGES[stage]}"), remedy)


def check(measure: str, subject: str | None) -> str:
    what = {ROWS: "Number of rows", SUM: "Sum", BLANKS: "Blanks"}.get(measure, measure.replace("_", " ").capitalize())
    return f"{what} {'of' if measure == SUM else 'in'} {subject}" if subject else what


def day(when: date) -> str:
    return f"{when.day} {when:%b %Y}"


def moment(when: datetime) -> str:
    return f"{day(when)}, {when:%H:%M %Z}"


def duration(time: timedelta) -> str:
    seconds = int(time.total_seconds())
    units = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
    name, size = next((name, size) for name, size in units.items() if seconds % size == 0)
    return name if seconds == size else counted(seconds // size, name)


def share(part: float, whole: float) -> str:
    """A percentage that never rounds some to none, or most to all."""
    percent = 100 * part / whole if whole else 0
    if 0 < percent < 0.1 or 99.9 < percent < 100:
        return "<0.1%" if percent < 1 else ">99.9%"
    return f"{percent:.1f}".removesuffix(".0") + "%"
