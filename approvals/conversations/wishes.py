"""Which of a policy's wishes the customer has voiced, and in what words."""

import re
from collections.abc import Iterable, Mapping, Sequence

from approvals.replies.sentences import SENTENCE_END, end_of, start_of
from common.spelling import normalized
from policy.language.phrases import pattern_of

MOST_READ = 50_000  # of the customer's latest characters

# As phones and models type an apostrophe or a hyphen, and Markdown's emphasis.
_TYPED = str.maketrans({"\u2019": "'", "\u2010": "-", "*": None})


def voiced(wishes: Mapping[str, Sequence[str]], customers_texts: Iterable[str]) -> dict[str, str]:
    """The customer's latest sentence for each wish."""
    text = _plain("".join(f"{each}\n" for each in customers_texts))
    return {wish: sentence for wish, phrases in wishes.items() if (sentence := _latest(phrases, text))}


def _plain(text: str) -> str:
    normal = normalized("NFKC", text[-MOST_READ:])[-MOST_READ:]  # One character can become eighteen.
    return re.sub(r"[ \t]+", " ", normal.translate(_TYPED))


def _latest(phrases: Sequence[str], text: str) -> str | None:
    spans = (found.span() for phrase in phrases for found in pattern_of(phrase).finditer(text))
    if not (span := max(spans, default=None)):
        return None
    start, end = start_of(SENTENCE_END, text, span[0]), end_of(SENTENCE_END, text, span[1])
    before = "…" if start and not SENTENCE_END.match(text, start - 1) else ""
    after = text[end] if SENTENCE_END.match(text, end) else "…"
    return f"{before}{text[start:end].lstrip()}{after}".rstrip()
