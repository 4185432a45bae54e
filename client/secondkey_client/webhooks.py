"""Checking that a webhook came from the gate, as Standard Webhooks lays down."""

import base64
import hmac
import json
import re
import time
from collections.abc import Mapping

from secondkey_client.errors import InvalidWebhook
from secondkey_client.records import Webhook

TOLERANCE_SECONDS = 300


def verify_webhook(body: bytes, headers: Mapping[str, str], secret: str) -> Webhook:
    """`body` is the bytes as they came. A webhook only says when to look: the gate's record still decides."""
    encoded = secret.strip().removeprefix("whsec_")
    key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    if not key:
        raise ValueError("The webhook secret is empty.")
    given = {name.lower(): value for name, value in headers.items()}
    message_id, sent_at, signatures = (given.get(f"webhook-{name}", "") for name in ("id", "timestamp", "signature"))
    if not (
        message_id and signatures and re.fullmatch(r"[0-9]{1,12}", sent_at) and (message_id + signatures).isascii()
    ):
        raise InvalidWebhook("A webhook-id, webhook-timestamp or webhook-signature header is missing or malformed.")
    if abs(time.time() - int(sent_at)) > TOLERANCE_SECONDS:
        raise InvalidWebhook("Its timestamp is more than five minutes from now.")
    signature = hmac.digest(key, f"{message_id}.{sent_at}.".encode() + body, "sha256")
    expected = f"v1,{base64.b64encode(signature).decode()}"
    if not any(hmac.compare_digest(expected, each) for each in signatures.split()):
        raise InvalidWebhook("No signature matches.")
    return Webhook(json.loads(body))
