"""Tells a request to stop from a fault. DuckDB and Arrow turn what a signal's handler raises into their own errors."""

import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_STOPS = (signal.SIGINT, signal.SIGTERM)
_listeners: list[socket.socket] = []


@contextmanager
def noticing_stops() -> Iterator[None]:
    """Inside a `with` block, an error that follows Ctrl-C or SIGTERM gives way to what the signal's handler raises.

    It listens through Python's wake-up socket, since Prefect cancels a run cleanly only under its own handler.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    listener, speaker = socket.socketpair()
    with listener, speaker:
        listener.setblocking(False)
        speaker.setblocking(False)
        before = signal.set_wakeup_fd(speaker.fileno(), warn_on_full_buffer=False)
        if before != -1:
            # An event loop listens already, and must not miss its signals.
            signal.set_wakeup_fd(before)
        _listeners.append(listener)
        try:
            yield
        except Exception:
            raise_if_stopped()
            raise
        finally:
            _listeners.pop()
            signal.set_wakeup_fd(before)


def raise_if_stopped() -> None:
    """Calls the handler again, if a signal to stop has come. Like any handler, it runs only on the main thread."""
    if not _listeners or threading.current_thread() is not threading.main_thread():
        return
    heard = b""
    with suppress(BlockingIOError):
        heard = _listeners[-1].recv(4096, socket.MSG_PEEK)
    for number in _STOPS:
        if number in heard and callable(handler := signal.getsignal(number)):
            handler(number, None)
