"""Whether an action's amount is the one that the customer was last quoted."""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from itertools import combinations
from typing import NamedTuple

from approvals.conversations.transcript import Said
from approvals.models import Speaker
from approvals.replies.amounts import amounts_in
from common.spelling import normalized

MOST_FIGURES = 3  # A message with more is a list of options, or a calculation, and names no one price.

# In other languages, any figure may be for each person or item.
_SENTENCE_END = re.compile(r"\n|\\n|[.!?]\s")
_IN_ALL = re.compile(r"\b(?:total\w*|comes? to|in all|altogether|(?:ins)?gesamt\w*|totaal)\b|合計", re.IGNORECASE)
_FOR_EACH = re.compile(r"\b(?:each|apiece|per|pro|par|por|cada)\b|[/×]|あたり", re.IGNORECASE)


class Figure(NamedTuple):
    written: str
    value: Decimal
    currencies: frozenset[str]  # those that its sign can mean; empty if it has none


def figures_in(text: str) -> list[Figure]:
    text = normalized("NFKC", text)  # for the narrow spaces between groups of digits, and wide digits
    found = {
        (each.value, each.currencies): Figure(text[each.start : each.end], each.value, each.currencies)
        for each in amounts_in(text)
        if each.value is not None
    }
    return list(found.values())


def other_quote(said: Sequence[Said], amount: Decimal, currency: str, counts: Collection[int]) -> list[Figure]:
    """The figures of the last quote, if they do not come to this amount. `counts` are how many of something it buys."""
    quotes = (each.text for each in reversed(said) if each.speaker != Speaker.CUSTOMER)
    quote = next(filter(figures_in, quotes), "")
    last = figures_in(quote)
    if not amount or len(last) > MOST_FIGURES:
        return []
    values = [each.value for each in last if not each.currencies or currency in each.currencies]
    # A quote may be of two parts, or of the old price and the new one, and may be for each person or item.
    prices = {*values, *(total for a, b in combinations(values, 2) for total in (a + b, abs(a - b)))}
    times = {1} if _names_a_total(quote) else {1, *counts}
    return [] if any(price * count == amount for price in prices for count in times) else last


def _names_a_total(quote: str) -> bool:
    priced = filter(figures_in, _SENTENCE_END.split(quote))
    return any(map(_IN_ALL.search, priced)) and not _FOR_EACH.search(quote)
