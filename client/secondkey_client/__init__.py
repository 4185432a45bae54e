"""Put a Secondkey approval gate in front of an agent's tools."""

from secondkey_client.errors import (
    ApiError,
    BadArguments,
    Denied,
    Failed,
    GateUnavailable,
    InvalidWebhook,
    NoSubject,
    NothingHappened,
    Pending,
    SecondkeyError,
    TooManyTries,
    Unconfirmed,
)
from secondkey_client.gate import AsyncSecondkey, Secondkey
from secondkey_client.records import Done, Request
from secondkey_client.task import Task, current_request
from secondkey_client.webhooks import verify_webhook

__all__ = [
    "ApiError",
    "AsyncSecondkey",
    "BadArguments",
    "Denied",
    "Done",
    "Failed",
    "GateUnavailable",
    "InvalidWebhook",
    "NoSubject",
    "NothingHappened",
    "Pending",
    "Request",
    "Secondkey",
    "SecondkeyError",
    "Task",
    "TooManyTries",
    "Unconfirmed",
    "current_request",
    "verify_webhook",
]
