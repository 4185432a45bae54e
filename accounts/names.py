"""What people, agents and roles may be called."""

import re
import unicodedata
from collections.abc import Iterable

from common.errors import Refusal

NAME = re.compile(r"\w[\w.@+-]{0,149}")


def checked_name(name: str, what: str) -> str:
    if not NAME.fullmatch(name):
        raise Refusal(f"{name!r} cannot be {what}: use up to 150 letters, digits and . @ + - _, with no spaces.")
    return name


def checked_roles(roles: Iterable[str]) -> list[str]:
    return sorted({checked_name(role, "a role") for role in roles})


def folded(name: str) -> str:
    """The form in which two spellings of one name are equal: no case, outer space or invisible characters."""
    visible = "".join(c for c in name if unicodedata.category(c) != "Cf") if not name.isascii() else name
    return unicodedata.normalize("NFKC", visible).casefold().strip()
