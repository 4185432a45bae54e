"""What people, agents and roles may be called."""

import re
import unicodedata
from collections.abc import Iterable
from uuid import UUID

from common.errors import Refusal

NAME = re.compile(r"\w[\w.@+-]{0,149}")
PERSON_NAME = re.compile(r"\w[\w.@+'-]{0,149}")  # It may be an address, such as o'brien@example.com.
OVERSEES = "oversees:"  # before a role. No policy can name the result, so it never fills a seat.


def checked_name(name: str, what: str, pattern: re.Pattern[str] = NAME) -> str:
    if not pattern.fullmatch(name):
        raise Refusal(f"{name!r} cannot be {what}: use up to 150 letters, digits and . @ + - _, with no spaces.")
    return name


def username_from(text: str) -> str:
    """The nearest that a person can be called."""
    return re.sub(r"^\W|[^\w.@+'-]", "_", text)[:150]


def uuid_in(text: str) -> UUID | None:
    try:
        return UUID(text)
    except ValueError:
        return None


def checked_roles(roles: Iterable[str]) -> list[str]:
    return sorted({checked_name(role, "a role") for role in roles})


def checked_role_of_person(role: str, what: str = "a role") -> str:
    checked_name(role.removeprefix(OVERSEES), what)
    return role


def checked_line(text: str, what: str) -> str:
    if len(text) > 254 or any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise Refusal(f"{text[:60]!r} cannot be {what}: use one line of up to 254 characters.")
    return text


def folded(name: str) -> str:
    """The form in which two spellings of one name are equal: no case, outer space or invisible characters."""
    if not name.isascii():
        visible = "".join(c for c in name if unicodedata.category(c) != "Cf")
        # In pieces that are longer than any name, since a long run of accents takes quadratic time.
        name = "".join(unicodedata.normalize("NFKC", visible[at : at + 1000]) for at in range(0, len(visible), 1000))
    return name.casefold().strip()


def edited(names: list[str], add: list[str], remove: list[str], lacks: str) -> list[str]:
    """A misspelt name to remove is refused, so that it cannot pass for access taken away."""
    if missing := [name for name in remove if name not in names]:
        raise Refusal(f"{lacks} {missing[0]!r}, so nothing was changed.")
    return [name for name in (*names, *add) if name not in remove]
