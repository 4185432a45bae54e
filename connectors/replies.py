"""Other systems' JSON, made fit to store. The record of a call that ran is never lost to what its reply held."""

import json
import math
from typing import Any

from common.money import LARGEST

MAX_DEPTH = 64


def parse(text: bytes | str) -> Any:
    """Raises ValueError if it is not JSON."""
    try:
        return storable(json.loads(text, parse_constant=str, parse_int=_integer, parse_float=_decimal))
    except RecursionError:
        raise ValueError("It is nested too deeply.") from None


def storable(value: Any, depth: int = 0) -> Any:
    """The same data, with text in place of whatever PostgreSQL or canonical JSON cannot hold exactly."""
    match value:
        case str():
            return value.replace("\0", "\\u0000").encode(errors="backslashreplace").decode()
        case dict() | list() if depth >= MAX_DEPTH:
            return "(nested too deeply)"
        case dict():
            return {storable(key): storable(inner, depth + 1) for key, inner in value.items()}
        case list():
            return [storable(inner, depth + 1) for inner in value]
        case int() if abs(value) > LARGEST:
            return str(value)
        case float() if not math.isfinite(value):
            return json.dumps(value)
    return value


def _integer(digits: str) -> int | str:
    # Python refuses to convert thousands of digits, and past 2^53 they end as text anyway.
    return int(digits) if len(digits) <= 17 else digits


def _decimal(digits: str) -> float | str:
    return number if math.isfinite(number := float(digits)) else digits
