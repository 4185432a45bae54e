"""RFC 8785: one text for one JSON value, so that it can be hashed."""

import hashlib
from typing import Any

import rfc8785


def canonical(value: Any) -> str:
    """Raises ValueError for what JSON cannot hold exactly, such as NaN or an integer past 2^53."""
    return rfc8785.dumps(value).decode()


def digest(text: str) -> str:
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()
