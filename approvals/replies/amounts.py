"""Amounts of money, as people write them."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from common.money import exponents

LONGEST_NUMBER = 30
_NEARBY = 24  # characters on either side of a number in which its currency is looked for

_DOLLARS = "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP"
_RUPEES = "INR PKR LKR NPR MUR"
_SIGNS = {
    **{"₹": "INR", "rs": _RUPEES, "rupee": _RUPEES, "$": _DOLLARS, "dollar": _DOLLARS, "us$": "USD", "r$": "BRL"},
    **{"c$": "CAD", "ca$": "CAD", "a$": "AUD", "au$": "AUD", "nz$": "NZD", "s$": "SGD", "hk$": "HKD", "mx$": "MXN"},
    **{"€": "EUR", "euro": "EUR", "£": "GBP", "pound": "GBP", "¥": "JPY CNY", "yen": "JPY", "yuan": "CNY"},
    **{"₩": "KRW", "₽": "RUB", "₺": "TRY", "₪": "ILS", "₦": "NGN", "₱": "PHP", "₫": "VND", "฿": "THB", "zł": "PLN"},
    **{"kr": "SEK NOK DKK ISK", "inr": "INR", "usd": "USD", "eur": "EUR", "gbp": "GBP"},
}
_SCALES = {"hundred": 100, "k": 10**3, "thousand": 10**3, "lakh": 10**5, "million": 10**6, "crore": 10**7}
_WORDS = {
    **{word: n for n, word in enumerate(["one", "two", "three", "four", "five", "six", "seven", "eight", "nine"], 1)},
    **{word: n for n, word in enumerate(["ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen"], 10)},
    **{word: n for n, word in enumerate(["sixteen", "seventeen", "eighteen", "nineteen", "twenty"], 16)},
    **{"thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90},
}

_SIGN = "|".join(map(re.escape, sorted(_SIGNS, key=len, reverse=True)))
_BEFORE = re.compile(rf"(?:(?:(?<!\w)|(?=\W))(?i:({_SIGN})s?\.?)|(?<![\w-])([A-Z]{{3}})) ?$")
_AFTER = re.compile(rf"(?:/-)? ?(?:(?i:({_SIGN})s?)|([A-Z]{{3}}))(?![\w-]|[ .]?\d|(?<=[Rr]s)\. \d)")
_SCALE = re.compile(rf" ?({'|'.join(_SCALES)})s?\b", re.IGNORECASE)
_WORD = "|".join([*_WORDS, *_SCALES.keys() - {"k"}])
_NUMBER = re.compile(
    r"(?P<digits>\d{1,3}(?: \d{3}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,']\d+)*)"
    rf"|\b(?:{_WORD})\b(?:[ -](?:and )?(?:{_WORD})\b){{0,12}}",
    re.IGNORECASE,
)
# With no currency, a number is money if it is written like money, or is what was paid back.
_LIKE_MONEY = re.compile(r"\d{1,3}(?:[.,]\d{2,3})*(?:,\d{3}|[.,]\d{2})|\d+[.,]\d{2}")
_PAID_BACK = re.compile(r"\b(?:refunded|credited|reimbursed|(?:refund|credit) of)(?: you)? $", re.IGNORECASE)
_NOT_MONEY = re.compile(r"[\w/:]|-\w| ?(?:%|[ap]\.?m\b|(?:of|minute|hour|day|week|item|payment|charge|order)s?\b)")


class Amount(NamedTuple):
    start: int
    end: int
    value: Decimal | None  # None if it cannot be read
    currencies: frozenset[str]  # those that its sign can mean; empty if it has none

    def is_(self, value: Decimal, currency: str | None) -> bool:
        return value == self.value and (not self.currencies or currency is None or currency in self.currencies)


def amounts_in(text: str) -> Iterator[Amount]:
    end = 0
    while number := _NUMBER.search(text, end):
        start, end = number.span()
        if scale := _SCALE.match(text, end) if number["digits"] else None:
            end = scale.end()
        before, after = _BEFORE.search(text, max(start - _NEARBY, 0), start), _AFTER.match(text, end)
        leading, trailing = _currencies(before), _currencies(after)
        if not leading and start and (text[start - 1].isalnum() or text[start - 1] in "_#"):
            continue
        if not (leading or trailing or _is_bare_amount(text, number, end)):
            continue
        # "$20 CAD" names its currency twice.
        currencies = leading & trailing or leading or trailing
        value = _from_digits(number[0], currencies) if number["digits"] else _from_words(number[0])
        if scale and value is not None:
            value *= _SCALES.get(scale[1].lower(), 0)
        yield Amount(
            before.start() if before and leading else start,
            after.end() if after and trailing & currencies else end,
            value,
            currencies,
        )


def _currencies(sign: re.Match[str] | None) -> frozenset[str]:
    if sign and sign[1]:
        return frozenset(_SIGNS.get(sign[1].lower(), "").split())
    return frozenset([sign[2]] if sign and sign[2] in exponents() else [])


def _is_bare_amount(text: str, number: re.Match[str], end: int) -> bool:
    if not number["digits"] or len(number[0]) > LONGEST_NUMBER or _NOT_MONEY.match(text, end):
        return False
    start = number.start()
    return bool(_LIKE_MONEY.fullmatch(number[0]) or _PAID_BACK.search(text, max(start - _NEARBY, 0), start))


def _from_digits(written: str, currencies: frozenset[str]) -> Decimal | None:
    """The last mark is the decimal one, unless three digits follow it and nothing says that they are a fraction."""
    if len(written) > LONGEST_NUMBER:
        return None
    groups, marks = re.split(r"\D", written), re.findall(r"\D", written)
    has_thousandths = any(exponents()[currency] == 3 for currency in currencies)
    fraction = "0"
    can_be_decimal = marks and marks[-1] in ".," and marks.count(marks[-1]) == 1
    is_no_group = len(groups[-1]) != 3 or len(marks) > 1 or not int(groups[0]) or (has_thousandths and marks == ["."])
    if can_be_decimal and is_no_group:
        fraction = groups.pop()
    # Groups are of three digits, or in India of two before the last.
    if len(groups) > 1 and (len(groups[-1]) != 3 or any(len(group) not in (2, 3) for group in groups[1:])):
        return None
    return Decimal(f"{''.join(groups)}.{fraction}")


def _from_words(written: str) -> Decimal:
    total = part = 0
    for word in re.split("[ -]", written.lower()):
        if word == "hundred":
            part = (part or 1) * 100
        elif word in _SCALES:
            total, part = total + (part or 1) * _SCALES[word], 0
        else:
            part += _WORDS.get(word, 0)
    return Decimal(total + part)
