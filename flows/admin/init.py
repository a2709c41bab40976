"""`init`: a new workspace, from the example or drafted from a user's file."""

import logging
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import pydantic
import yaml

from rowcall.contracts.definitions.source import READING_OPTIONS, upload_source
from rowcall.contracts.errors import FileRefusedError, Problem, UsageError, suggestion
from rowcall.contracts.workspace.editor_schemas import schema_files, schema_line
from rowcall.flows.prefect.names import OTHER_FLOWS, source_deployments
from rowcall.tasks.draft.file_dates import inbox_name

log = logging.getLogger("rowcall")

_PREFECT_FILE = "prefect.yaml"
_IGNORED = ".rowcall/\nout/\ninbox/\narchive/\nreport*.html\n"
_PREFECT_NOTE = (
    "# For `prefect deploy --all` in this folder, with a process work pool named rowcall. `rowcall up` needs"
    " none of it.\n"
)

Deployment = dict[str, object]


def init(root: Path, sample: Path | None, **options: Any) -> dict[str, Any]:
    """Write the example workspace, or draft definitions from a sample file. `options` say how to read the sample.

    It overwrites nothing. With a sample, it can add to a workspace that exists.
    """
    options = {name: value for name, value in options.items() if value is not None}
    if sample is None and options:
        message = f"{_flag(next(iter(options)))} says how to read a file. Name it with `--from`."
        raise UsageError.of("invalid_usage", message)
    guesses: list[str] = []
    if sample is None:
        with as_file(files("rowcall.contracts") / "example") as example:
            contents: dict[str, str | Path] = {
                path.relative_to(example).as_posix(): path.read_text("utf-8") for path in sorted(example.rglob("*.*"))
            }
    elif not sample.is_file():
        raise UsageError.of("file_not_found", f"There is no file {sample}.")
    else:
        texts, guesses = _drafted(root, sample, options)
        contents = {**texts}
        if (root / (copy := f"inbox/{inbox_name(sample)}")).resolve() != sample.resolve():
            contents[copy] = sample
    deployments = _source_deployments(root, contents)
    others = [_deployment(flow, flow) for flow in OTHER_FLOWS]
    optional = {".gitignore": _IGNORED, _PREFECT_FILE: _PREFECT_NOTE + _dumped({"deployments": deployments + others})}
    if sample is not None:
        optional["rowcall.yaml"] = str(contents.pop("rowcall.yaml"))
    if taken := [name for name in contents if (root / name).exists()]:
        advice = ", or if this is one more file of a source, put it in inbox/" if sample else ""
        message = f"{root / taken[0]} exists, and `init` overwrites nothing. Name another folder{advice}."
        raise UsageError.of("file_exists", message)
    if (root / _PREFECT_FILE).exists() and (extended := _extended(root / _PREFECT_FILE, deployments)):
        contents[_PREFECT_FILE] = extended
    contents |= {name: text for name, text in (optional | schema_files()).items() if not (root / name).exists()}
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copyfile(content, root / name)
        else:
            (root / name).write_text(schema_line(name) + content, encoding="utf-8")
    return {"workspace": str(root), "files": sorted(contents), "guesses": guesses}


def _drafted(root: Path, sample: Path, options: dict[str, Any]) -> tuple[dict[str, str], list[str]]:
    from rowcall.tasks.draft.definitions import draft
    from rowcall.tasks.draft.identifiers import drafted_identifiers

    if unknown := sorted(options.keys() - READING_OPTIONS):
        message = f"There is no option `{unknown[0]}`. {suggestion(unknown[0], READING_OPTIONS)}"
        raise UsageError.of("invalid_usage", message)
    try:
        source = upload_source("draft", **options)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        message = f"{_flag(str(first['loc'][0]))}: {first['msg'].removeprefix('Value error, ')}."
        raise UsageError.of("invalid_usage", message) from None
    try:
        return draft(sample, source, list(drafted_identifiers(root)))
    except FileRefusedError as refusal:
        raise FileRefusedError(*map(_with_flags, refusal.problems)) from None


def _with_flags(problem: Problem) -> Problem:
    """Reword a problem to name command-line flags in place of a source's keys, since there is no source yet."""
    option = f"`({'|'.join(READING_OPTIONS)})(?:: (\\w+))?`( on the source( and run `ingest --again`)?)?"
    message = re.sub(option, lambda match: _flag(*filter(None, match.groups()[:2])), problem.message)
    return replace(problem, message=message)


def _flag(option: str, *value: str) -> str:
    return f"`{' '.join(['--' + option.replace('_', '-'), *value])}`"


def _deployment(name: str, flow: str, **more: object) -> Deployment:
    return {"name": name, "entrypoint": f"rowcall.flows.tracked.{flow}", "work_pool": {"name": "rowcall"}, **more}


def _source_deployments(root: Path, contents: dict[str, str | Path]) -> list[Deployment]:
    zone = yaml.safe_load(str(contents["rowcall.yaml"]))["timezone"]
    deployments, present = [], sorted(path.stem for path in (root / "sources").glob("*"))
    for name in (name for name in contents if name.startswith("sources/")):
        source, cron = Path(name).stem, yaml.safe_load(str(contents[name])).get("schedule")
        schedules = [{"cron": cron, "timezone": zone}] if cron else []
        named = source_deployments([*present, source])[source]
        deployments.append(_deployment(named, "ingest", parameters={"sources": [source]}, schedules=schedules))
    return deployments


def _extended(path: Path, deployments: list[Deployment]) -> str | None:
    """The text of prefect.yaml with its missing deployments appended. None if it has them all or cannot be extended."""
    with suppress(OSError, ValueError, LookupError, TypeError, yaml.YAMLError):
        text = path.read_text("utf-8")
        before = yaml.safe_load(text)
        # Prefect tells deployments apart by their flow as well, so another flow's may have the same name.
        present = [(old["name"], old.get("entrypoint")) for old in before["deployments"]]
        new = [one for one in deployments if (one["name"], one["entrypoint"]) not in present]
        if not new:
            return None
        text = text.removesuffix("\n") + "\n" + _dumped(new)
        if yaml.safe_load(text) == before | {"deployments": before["deployments"] + new}:
            return text
    names = ", ".join(f"`{deployment['name']}`" for deployment in deployments)
    log.warning("%s was left as it is. To deploy %s, add it there by hand", path.name, names)
    return None


def _dumped(content: object) -> str:
    return yaml.safe_dump(content, sort_keys=False, default_flow_style=None)
