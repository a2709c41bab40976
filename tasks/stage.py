"""Makes a stage a Prefect task when it runs inside a flow. Outside one, Prefect is never imported."""

import sys
import tempfile
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from traceback import walk_tb
from typing import Generic, ParamSpec, TypeVar

from rowcall.connectors.disks import full_disk_reason
from rowcall.connectors.stopping import raise_if_stopped
from rowcall.contracts.errors import Problem, RowcallError
from rowcall.contracts.messages import as_plain

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_is_muted = ContextVar("is_muted", default=False)


def flow_run_id() -> str | None:
    module = sys.modules.get("prefect.context")
    context = module and module.FlowRunContext.get()
    return str(context.flow_run.id) if context and context.flow_run else None


def stage(name: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            if _is_muted.get() or flow_run_id() is None:
                return function(*arguments, **keywords)
            subject = next((argument.label for argument in arguments if hasattr(argument, "label")), None)
            run_name = f"{name} {subject}" if subject else name
            return _run_task(name, run_name, lambda: function(*arguments, **keywords))

        return run

    return decorate


class StageError(RowcallError):
    """What Prefect is shown of a stage's error: its message, fit for a web page."""


def _run_task(name: str, run_name: str, work: Callable[[], Result]) -> Result:
    errors: list[RowcallError] = []

    def shown() -> Result:
        try:
            return work()
        except RowcallError as error:
            errors.append(error.with_traceback(None))
            raise StageError(Problem(error.problems[0].code, as_plain(str(error)))) from None

    try:
        return as_task(name, run_name, shown)().take()
    except StageError:
        raise errors[0] from None


def muted(work: Callable[[], Result]) -> Result:
    """Does the work with no Prefect task for its stages. Each task costs Prefect's server about 50 ms."""
    token = _is_muted.set(True)
    try:
        return work()
    finally:
        _is_muted.reset(token)


class Sealed(Generic[Result]):
    """A box for a task's result, which keeps Prefect from walking through its frames."""

    def __init__(self, value: Result) -> None:
        self._held = [value]

    def take(self) -> Result:
        """Empties the box, since Prefect holds on to a task's result."""
        return self._held.pop()


def as_task(name: str, run_name: str, work: Callable[[], Result]) -> Callable[[], Sealed[Result]]:
    """Wraps the work as a Prefect task. It goes in through a closure, which Prefect neither hashes nor stores."""
    from prefect import task
    from prefect.cache_policies import NO_CACHE

    due = [work]

    def perform() -> Sealed[Result]:
        try:
            return Sealed(due.pop()())
        except Exception as error:
            raise_if_stopped()
            raise (error.with_traceback(None) if isinstance(error, RowcallError) else unexpected(error)) from None

    literal_name = run_name.replace("{", "{{").replace("}", "}}")
    return task(name=name, task_run_name=literal_name, cache_policy=NO_CACHE, persist_result=False)(perform)


def unexpected(error: BaseException) -> RowcallError:
    """Turns any exception into a `RowcallError`. Keeps only operating system messages, as others may quote a cell."""
    if (reason := full_disk_reason(error)) and not getattr(error, "filename", None):
        advice = f"Check the disks of the workspace and of the temporary folder, {tempfile.gettempdir()}."
        return RowcallError.of("disk_full", f"{reason}. {advice}")
    if isinstance(error, OSError) and error.strerror:
        return RowcallError.of("system_error", f"{error.strerror}{f': {error.filename}' if error.filename else ''}.")
    place = ""
    for frame, line in walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        place = f"{module}:{line}" if module.startswith("rowcall") else place
    advice = "No batch was left half written. Set ROWCALL_DEBUG=1 to see the details, which may hold cell values."
    message = f"Rowcall met a fault of its own ({type(error).__name__} at {place}). {advice}"
    return RowcallError.of("internal_error", message)
