"""Ids that a back office may take for one record, such as "A101", " a101" and "#A-101".

Two that fold alike may still be two records. So folding is for what only holds an action back, such as a cap, a
cooldown or a lock, and never for who sees or owns something. Its results are stored: a change needs a migration.
"""

import json
import re
import unicodedata
from hashlib import sha256
from typing import Literal
from uuid import UUID

# Hangul's fillers count as letters, and show nothing.
_NOT_SPELLING = re.compile(r"[\W_\u115f\u1160]+")
_LEADING_ZEROS = re.compile(r"(?<![0-9])0+(?=[0-9])")


def normalized(form: Literal["NFKC", "NFKD"], text: str) -> str:
    """A character at a time, since putting a long run of accents in order takes quadratic time."""
    if text.isascii():
        return text
    return text.translate({ord(character): unicodedata.normalize(form, character) for character in set(text)})


def bare(text: str) -> str:
    """Its letters and digits, without case, accents, width or leading zeros."""
    if not text.isascii():
        text = normalized("NFKD", normalized("NFKD", text).casefold())
        text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)
    return _LEADING_ZEROS.sub("", _NOT_SPELLING.sub("", text.lower()))


def short_digest(text: str) -> UUID:
    return UUID(bytes=sha256(text.encode()).digest()[:16])


def target_key(target: str | None) -> UUID | None:
    return None if target is None else short_digest(bare(target))


def likeness(subject: str, tool: str, arguments: object) -> UUID:
    """The same for calls that differ only in spelling or in nulls. `arguments` is read from canonical JSON."""
    return short_digest(json.dumps([bare(subject), tool, _bare_texts(arguments)]))


def _bare_texts(value: object) -> object:
    if isinstance(value, dict):
        return {name: _bare_texts(item) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_bare_texts(item) for item in value]
    return bare(str(value)) if isinstance(value, str | int) else value  # an id can be sent as 101 or as "101"
