"""RFC 8785: one text for one JSON value, so that it can be hashed."""

import hashlib
from typing import Any

import orjson
import rfc8785

_AS_THEY_ARE = (str, int, bool, type(None))


def canonical(value: Any) -> str:
    """Raises ValueError for what JSON cannot hold exactly, such as NaN or an integer past 2^53."""
    try:
        return orjson.dumps(_arranged(value), option=orjson.OPT_STRICT_INTEGER).decode()
    except orjson.JSONEncodeError as error:
        raise ValueError(str(error)) from None


def digest(text: str) -> str:
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def _arranged(value: Any) -> Any:
    """orjson writes text and integers as the RFC does, and far faster. It differs in key order and in floats."""
    if isinstance(value, dict):
        keys = sorted(value) if "".join(value).isascii() else sorted(value, key=lambda key: key.encode("utf-16-be"))
        return {key: item if type(item := value[key]) in _AS_THEY_ARE else _arranged(item) for key in keys}
    if isinstance(value, list | tuple):
        return [_arranged(item) for item in value]
    return orjson.Fragment(rfc8785.dumps(value)) if isinstance(value, float) else value
