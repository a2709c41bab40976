"""Finds the mistakes in a webhook's definition. No message quotes its URL, headers or secret."""

import base64
import re

from rowcall.contracts.definitions.adapters import Webhook
from rowcall.contracts.definitions.model import Mistake, Mistakes, is_http_url

_KEY_BYTES = range(24, 65)
_OWN_HEADERS = ("content-length", "transfer-encoding", "webhook-id", "webhook-timestamp", "webhook-signature")


def signing_key(secret: str) -> bytes:
    """The bytes of a `whsec_` secret; empty if it is not base64."""
    text = secret.strip().removeprefix("whsec_").rstrip("=")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        return b""


def check_webhook(webhook: Webhook, is_filled_in: bool = False) -> Mistakes:
    """Find a webhook's mistakes. A value with a `${NAME}` is not checked unless `is_filled_in`."""

    def is_known(text: str) -> bool:
        return is_filled_in or "${" not in text

    if not re.fullmatch(r"[\w-]{1,63}", webhook.label):
        yield Mistake(("name",), "invalid_value", "A webhook's name may hold up to 63 letters, digits, `_` and `-`.")
    if not webhook.timeout:
        yield Mistake(("timeout",), "invalid_value", "`timeout` must be more than 0.")
    if is_known(webhook.url) and (not is_http_url(webhook.url) or re.search(r"[\x00-\x20\x7f]", webhook.url)):
        yield Mistake(("url",), "invalid_value", "`url` must start with https:// or http://, and hold no spaces.")
    if any(is_known(secret) and len(signing_key(secret)) not in _KEY_BYTES for secret in webhook.secret):
        message = "`secret` must be whsec_ and then 24 to 64 bytes in base64, as from `openssl rand -base64 32`."
        yield Mistake(("secret",), "invalid_value", message)
    if any(not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) for name in webhook.headers):
        yield Mistake(("headers",), "invalid_value", "A header's name is one word, such as X-Api-Key.")
    if any(name.lower() in _OWN_HEADERS for name in webhook.headers):
        yield Mistake(("headers",), "invalid_value", f"Rowcall sets these headers itself: {', '.join(_OWN_HEADERS)}.")
    if any(not re.fullmatch(r"[\t -~]*", value.strip()) for value in webhook.headers.values()):
        yield Mistake(("headers",), "invalid_value", "A header's value must be one line of ASCII.")
