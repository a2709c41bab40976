"""Alerts, through Apprise URLs or Prefect's notification blocks."""

import logging
from collections.abc import Sequence
from typing import Any

from rowcall.contracts.definitions.settings import from_environment

log = logging.getLogger("rowcall")


def notify(targets: Sequence[str], title: str, body: str) -> None:
    """Send an alert to each target. A failure is only a warning, as the load matters more, and shows no URL."""
    for number, target in enumerate(targets, 1):
        try:
            address = from_environment(target)
            (_through_apprise if "://" in address else _through_block)(address, title, body)
        except Exception as error:
            log.warning("Notification %d could not be sent (%s)", number, type(error).__name__)


def _through_apprise(url: str, title: str, body: str) -> None:
    import apprise

    # Its warnings quote the URL's host and the server's answer.
    logging.getLogger("apprise").setLevel(logging.CRITICAL)
    sender = apprise.Apprise()
    if not (sender.add(url) and sender.notify(body, title, body_format=apprise.NotifyFormat.TEXT)):
        raise ConnectionError


def _through_block(slug: str, title: str, body: str) -> None:
    from prefect.blocks.core import Block

    block: Any = Block.load(slug)
    block.notify(body, title)
