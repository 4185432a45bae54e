"""English sentences that say that money has gone back, or is on its way."""

import re
from collections.abc import Iterator
from typing import NamedTuple

REACH = 200  # characters on either side of a verb that can bear on it

_PAID = r"refunded|reimbursed|credited"
_DONE = r"issued|processed|completed?|sent|made|paid|returned|added|applied|given|successful|done|(?:gone|went) through"
_BEGUN = (
    r"approved|started|initiated|submitted|begun|pending|processing|issuing|refunding|crediting|under ?way|in progress"
    r"|on (?:its|the|their) way"
)
_ONLY_TO_A_PERSON = r" (?:(?:for|to|an?|our|the) ){0,2}(?:approval|review|look|check|investig|manager|team)"
_VERB = re.compile(
    rf"\b(?:(?P<begun>being (?:{_PAID}|{_DONE})|{_BEGUN})|{_PAID}|{_DONE}|back (?:in|on) your)\b"
    rf"(?!{_ONLY_TO_A_PERSON})",
    re.IGNORECASE,
)
_NAMES_ITSELF = re.compile(r"refund|reimburs|credit", re.IGNORECASE)
_THING = r"\b(refund|reimbursement|money|funds|credit)s?\b(?! (?:request|polic|card|form|window))"
_SUBJECT = re.compile(_THING, re.IGNORECASE)
_HEADLINE = re.compile(r"(?:of|for|on|order|[¤~: ])*")  # "Refund of ₹500 issued"
_COMES_BACK = re.compile(r"returned|back|way")  # said of an amount, these need no word for a refund
_OBJECT = re.compile(
    rf" (?:(?:you|an?|the|your|this|full|partial|store|goodwill|processing|¤+) ){{0,4}}(?:{_THING}|¤* ?back\b)",
    re.IGNORECASE,
)

_SENTENCE_END = re.compile(r"[.!?](?!\w)|\n")
_CLAUSE_END = re.compile(
    r"[.!?](?!\w)|[\n,;—\u2013]| - |\b(?:and|but|so|because|although|while|which)\b", re.IGNORECASE
)
_HELPERS = frozenset(
    {"has", "have", "had", "is", "are", "was", "were", "been", "it", "it's", "now", "just", "yet", "ever", "also"}
    | {"already", "still", "fully", "partly", "partially", "successfully", "actually", "automatically"}
)
_NOT_SO = re.compile(r"not|never|nor|cannot|be|get|\w+n't")
_NOTHING = re.compile(
    r"\b(?:nothing|none|neither|no (?:\w+ )?(?:money|refunds?|credits?|amount|funds|payments?|charges?|part)) "
    r"(?!.*\b(?:we|i)\b)"
)
_SUPPOSING = re.compile(
    r"\b(?:if|once(?! again| more)|when|until|unless|whether|before|as soon as)\b|^ *(?:has|have|was|were) (?:you|the)"
)
_ABOUT_THE_THING = re.compile(r"\b(?:has|have|is|are|was|were|been|it's)\b")


class Statement(NamedTuple):
    start: int
    end: int
    verb_at: int
    of_credit: bool  # otherwise of a refund
    done: bool  # otherwise only started


def statements_in(text: str) -> Iterator[Statement]:
    """`text` has its amounts overwritten with ¤, and its references with something that is no word."""
    for verb in _VERB.finditer(text):
        start = _after_last(_CLAUSE_END, text, verb.start())
        lead = text[start : verb.start()].lower()
        words = re.findall(r"[\w']+", lead)
        while words and words[-1] in _HELPERS:
            words.pop()
        if (words and _NOT_SO.fullmatch(words[-1])) or _NOTHING.search(lead) or _SUPPOSING.search(lead):
            continue
        if not words and "¤" not in lead:  # "Your refund of ₹500, reference 12, has been made."
            start = _after_last(_SENTENCE_END, text, verb.start())
        if thing := _thing_of(verb, text, start):
            ending = _CLAUSE_END.search(text, verb.end(), verb.end() + REACH)
            end = ending.start() if ending else min(verb.end() + REACH, len(text))
            yield Statement(start, end, verb.start(), "credit" in thing.lower(), verb["begun"] is None)


def _thing_of(verb: re.Match[str], text: str, start: int) -> str | None:
    """The words that make this verb one about money going back, if there are any."""
    if found := _NAMES_ITSELF.search(verb[0]) or _OBJECT.match(text, verb.end(), verb.end() + REACH):
        return found[0]
    if subject := _SUBJECT.search(text, start, verb.start()):
        between = text[subject.end() : verb.start()].lower()
        is_passive = _ABOUT_THE_THING.search(between) and not re.search(r"\b(?:we|i|you)(?: have| has)? $", between)
        if is_passive or _HEADLINE.fullmatch(between) or "through" in verb[0]:
            return subject[0]
    return verb[0] if "¤" in text[start : verb.start()] and _COMES_BACK.search(verb[0]) else None


def _after_last(boundary: re.Pattern[str], text: str, position: int) -> int:
    start = max(position - REACH, 0)
    return max((found.end() for found in boundary.finditer(text, start, position)), default=start)
