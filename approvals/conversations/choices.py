"""Whether an action picks a card, an order or the like that nobody mentioned, when another one was."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from common.spelling import normalized

MOST_IDS = 100
_TOKEN = re.compile(r"[a-z0-9]+(?:[_-][a-z0-9]+)*|[^\W\da-z_]+")
_ID = re.compile(r"(?=.*\d)(?!\d{4}-\d\d-\d\d)[\w-]{4,64}")
_DASHES = str.maketrans(dict.fromkeys("‐‑", "-"))


class Unmentioned(NamedTuple):
    argument: str
    value: str
    instead: str


class _Words:
    def __init__(self, texts: Iterable[str]) -> None:
        self.written = " ".join(texts)
        text = _folded(self.written)
        self.tokens = dict.fromkeys(_TOKEN.findall(text))
        self.numbers = set(re.findall(r"\d{4,}", text))
        self.text = text

    def naming(self, names: Iterable[str]) -> str | None:
        """People name a card by its last digits."""
        for name in map(_folded, names):
            if name in self.tokens:
                return name
            if (digits := re.search(r"\d{4,}$", name)) and (said := {digits[0], digits[0][-4:]} & self.numbers):
                return max(said, key=len)
        return None

    def as_written(self, name: str) -> str:
        return found[0] if (found := re.search(re.escape(name), self.written, re.IGNORECASE)) else name

    def may_name(self, names: list[str]) -> bool:
        """Also as part of a word, since doubt must not raise a warning."""
        return bool(self.naming(names)) or any(_folded(name) in self.text for name in names)


def unmentioned(
    texts: Iterable[str], arguments: Mapping[str, Any], facts: Mapping[str, Any], subject: str
) -> list[Unmentioned]:
    words, chosen = _Words(texts), {value: name for name, value in _strings(arguments)}
    settled = {subject, *_kept(arguments, facts, subject)}
    ids = [value for value in chosen if _ID.fullmatch(value) and value not in settled][:MOST_IDS]
    ids = [value for value in ids if not words.may_name([value])]
    collections = list(_collections(facts)) if ids else []
    found = []
    for value in ids:
        holding = [collection for collection in collections if any(value in names for names in collection)]
        if any(words.may_name(names) for collection in holding for names in collection if value in names):
            continue
        others = [names for collection in holding for names in collection if chosen.keys().isdisjoint(names)]
        said = (words.naming(filter(_ID.fullmatch, names)) for names in others)
        if instead := next(filter(None, said), None) or _lookalike(value, words, chosen):
            found.append(Unmentioned(chosen[value], value, words.as_written(instead)))
    return found


def _lookalike(value: str, words: _Words, chosen: Iterable[str]) -> str | None:
    """The same id with other digits, for when no fact lists the choices."""
    shape, taken = re.sub(r"\d", "0", _folded(value)), set(map(_folded, chosen))
    others = (token for token in words.tokens if len(token) == len(shape) and token not in taken)
    alike = (token for token in others if re.sub(r"\d", "0", token) == shape)
    return next(alike, None) if re.search(r"[a-z]{2}", shape) else None


def _kept(arguments: Mapping[str, Any], facts: Mapping[str, Any], subject: str) -> Iterator[str]:
    """What the record that is being changed has already. Nobody needs to mention what stays as it is."""
    ids = {value for value in arguments.values() if isinstance(value, str) and _ID.fullmatch(value)} - {subject}
    for record in facts.values():
        if isinstance(record, dict) and any(isinstance(value, str) and value in ids for value in record.values()):
            yield from (value for _, value in _strings([record.get(name) for name in arguments]) if value not in ids)


def _collections(value: Any) -> Iterator[list[list[str]]]:
    """Each list or map of things to choose from. A thing is given by the names that no other one there has."""
    items = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    things = [[item] for item in items if isinstance(item, str)] if isinstance(value, list) else []
    records = [item for item in items if isinstance(item, dict)]
    things += [[name for name in record.values() if isinstance(name, str) and len(name) > 3] for record in records]
    if len(things) > 1 and (not records or set.intersection(*map(set, records))):
        times = Counter(name for names in things for name in set(names))
        yield [[name for name in names if times[name] == 1] for names in things]
    for item in items:
        yield from _collections(item)


def _strings(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _strings(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, name)


def _folded(text: str) -> str:
    return normalized("NFKC", text).translate(_DASHES).casefold()
