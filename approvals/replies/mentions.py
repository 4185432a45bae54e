"""Card numbers, emails, citations and references in a text. Every pattern takes time in step with its length."""

import re
from collections.abc import Iterator
from typing import NamedTuple

EMAIL = re.compile(r"(?<![\w.+%-])[\w.+%-]++@[\w-]++(?:\.[\w-]++)+")
DATE = re.compile(
    r"(?<![\w.,/-])(?:(?:19|20)\d\d-[01]\d-[0-3]\d(?:T[\d:.]{5,15}Z?)?|[0-3]?\d([./-])[0-3]?\d\1(?:19|20)?\d\d)"
    r"(?![\w-]|[.,]\d)"
)
CITATION = re.compile(
    r"(?:(?<![\w-])(?P<document>[A-Z]{2,12}(?:-[A-Z\d]{1,12}){1,4}),? )?"
    r"(?:§ ?|\b(?i:section|clause|article|paragraph) )(?P<section>\d{1,4}(?:\.\d{1,4}){0,5}(?:\(?[a-z]\b\)?)?)"
)

_DASHES = (
    r"\-\u058a\u05be\u1400\u1806\u2010-\u2015\u2043\u2212\u2500\u2501"
    r"\u2e17\u2e1a\u2e3a\u2e3b\u2e40\u2e5d\u301c\u3030\u30a0\u30fc\U00010ead"
)
_DIGIT_GROUPS = re.compile(rf"\d++(?:[\s._/|>·•・{_DASHES}]{{1,6}}+\d++)*")
_CARD = re.compile(r"(?=\d{13,19}$)(?:2[2-7]|[3-6])\d+")
_TOKEN = re.compile(r"[^\W_]++(?:[_-]++[^\W_]++)*")
_LABEL = re.compile(
    r"(?:#|\b(?:order|reference|ref|invoice|transaction|ticket|case|account|customer|id|number|no|ending(?: in| with)?)"
    r"(?: is|[.:])?) ?$",
    re.IGNORECASE,
)
# 2nd, 24h, 30-day, 3-5, 24x7 and a year.
_ORDINARY = re.compile(r"\d{1,3}(?:[-x]\d{1,3})?(?:st|nd|rd|th|[ap]m|h|hrs?|min|kg|g|ml|(?:-[a-z]+)+)?|(?:19|20)\d\d")
_COUNTED = re.compile(r" (?:business |working )?(?:minute|hour|day|week|month|year|time|item)s?\b")


class Span(NamedTuple):
    start: int
    end: int


def cards_in(text: str) -> Iterator[Span]:
    """13 to 19 digits that start like a card's and pass Luhn's check, whatever numbers stand next to them."""
    for run in _DIGIT_GROUPS.finditer(text):
        groups, taken_to = list(re.finditer(r"\d+", run[0])), 0
        for first, group in enumerate(groups):
            if group.start() < taken_to:
                continue
            digits, sizes = "", []
            for last in groups[first : first + 19]:
                digits += last[0]
                sizes.append(len(last[0]))
                if len(digits) > 19:
                    break
                is_card = _CARD.fullmatch(str(int(digits)).zfill(len(digits))) and _passes_luhn(digits)
                if is_card and _is_grouped_like_a_card(sizes, run[0][group.end() : group.end() + 2]):
                    taken_to = last.end()
                    yield Span(run.start() + group.start(), run.start() + taken_to)
                    break


def references_in(text: str) -> Iterator[Span]:
    """Words with a digit or an underscore in them, but for counts, lengths of time and years."""
    for token in _TOKEN.finditer(text):
        word, (start, end) = token[0], token.span()
        if word.isalpha() or not ("_" in word or any(map(str.isdigit, word))):
            continue
        labelled = _LABEL.search(text, max(start - 20, 0), start) and not _COUNTED.match(text, end)
        if (labelled and word[-1].isdigit()) or (len(word) >= 4 and not _ORDINARY.fullmatch(word.lower())):
            yield Span(start, end)


def citation_of(found: re.Match[str]) -> tuple[str | None, str]:
    return found["document"], re.sub(r"[()]", "", found["section"])


def _is_grouped_like_a_card(sizes: list[int], first_break: str) -> bool:
    """Unlike dates and telephone numbers. A line can end anywhere, which leaves two short groups."""
    if len(set(sizes[:-1])) <= 1 and sizes[-1] <= sizes[0]:
        return True
    return (sizes[0] >= 4 or "\n" in first_break) and sum(size < 3 for size in sizes) <= 2


def _passes_luhn(digits: str) -> bool:
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(number - 9 * (number > 9) for number in doubled) % 10 == 0
