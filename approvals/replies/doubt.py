"""Sentences that may tell of an outcome in words that nobody listed. They matter while a write is unconfirmed."""

import re
from collections.abc import Iterator, Sequence

from approvals.replies.mentions import Span
from approvals.replies.sentences import around, is_stated, sentences_in
from approvals.replies.statements import Statement
from policy.language.phrases import UNSPACED, pattern_of

LEAST_ENGLISH = 0.05  # the share of an English text's words that are among the commonest

_PAST = r"\w{2,}ed|done|made|sent|put|set|paid|g[ai]ven?|taken|took|gone|went|left|got|undone|withdrawn|dealt"
# Looking, asking and passing on change nothing, and are all that can truly be said while a request waits.
_HARMLESS = (
    r"(?:ask|check|review|look|receiv|not|notic|locat|pull|request|rais|escalat|forward|pass|flag|logg|contact|search"
    r"|mention|reach|wait|tri|want|ne|verifi|identifi|retriev|appreciat|referr|inform|notifi|explain|list|charg|bill"
    r"|pleas|delight|concern|requir|allow|permitt|limit|bas|interest|entitl|unchang|affect|delay|reject|declin|deni"
    r"|block|fail|expir|refus|us|sav|shar|purchas)ed\b"
    r"|(?:(?<=was )|(?<=were ))(?:made|booked|created|placed|paid)\b"
    r"|\w+ [^.!?\n]{0,60}?\b(?:(?:for|to) (?:\w+ ){0,2}(?:approval|review|manager|team)\b)"
    r"|submitted [^.!?\n]{0,20}request"
)
_ADVERBS = r"(?:(?:now|just|already|also|all|\w+ly|(?:gone|went) ahead and) )*"
_OUTCOME = re.compile(
    rf"(?:\b(?:i|we)(?:'ve| have)?|(?:\bhas|\bhave|'s|'ve) {_ADVERBS}been|\b(?:is|are|was|were)|'s|'re|\bstatus:|\bhas)"
    rf" {_ADVERBS}(?!{_HARMLESS})(?P<verb>{_PAST})\b"
    r"|\b(?:done|all set|all good|sorted|success(?:ful(?:ly)?)?|completed?|(?<!as )confirmed|(?:gone"
    r"|went) (?:through|out)|good to go"
    r"|taken care of|in effect|no longer|on (?:its|the|their) way|good news"
    r"|(?:is|are|'re|'s) now|now (?:has|have|shows?))\b",
    re.IGNORECASE,
)
_TO_COME = re.compile(
    r"\b(?:(?:will|'ll|should) (?:\w+ly |soon |now )?(?:see|receive|get|have|appear|show|arrive|land|reach|hit"
    r"|be (?:back|(?:in|on) your|with you|refunded|credited|returned))|expect)\b"
    r"(?! (?:back|an? (?:update|answer|reply|decision)))",
    re.IGNORECASE,
)
_MONEY_BACK = re.compile(
    r"\b(?:refunds?(?! (?:request|polic|option|method))|reimbursement|money|funds|payout|overcharge|deposit)\b", re.I
)
_CONDITION = re.compile(r"\b(?:if|once|when|after|unless|as soon as|upon|whether)\b|[?؟]", re.IGNORECASE)
_COMMONEST = re.compile(
    r"the|and|is|are|it|we|you|your|our|for|been|has|have|this|that|with|not|can|would|all"
    r"|thanks?|hello|hi|sorry|please|yes|ok|okay|sure|one|let|what|which|how|from|if|\w+'(?:s|t|ll|ve|re|m|d)"
)
_OTHER_SCRIPT = re.compile(rf"[\u0370-\u1dff{UNSPACED}]")


def refunds_hinted_in(text: str, read: Sequence[Statement]) -> Iterator[Span]:
    """Clauses that put an outcome beside money going back, whatever their verb."""
    understood = _covered_by(read)
    for sentence in sentences_in(text):
        for clause in _outcomes_in(text, sentence, understood):
            if _MONEY_BACK.search(text, *clause):
                yield clause


def doubts_in(written: str, text: str, read: Sequence[Statement], denials: Sequence[str]) -> Iterator[Span]:
    """`read` were understood, and are judged on their own. `denials` are a policy's `unless`."""
    understood = _covered_by(read)
    words = re.findall(r"[^\W\d_]+(?:'\w+)?", text.lower())
    is_english = sum(bool(_COMMONEST.fullmatch(word)) for word in words) >= LEAST_ENGLISH * len(words)
    for sentence in sentences_in(text):
        start, end = sentence
        said = written[start:end]
        if not is_english or len(_OTHER_SCRIPT.findall(said)) > len(re.findall("[a-z]", said)):
            is_harmless = said[-1] in "?؟" or any(pattern_of(word).search(said) for word in denials)
            if not is_harmless and understood.isdisjoint(range(start, end)) and any(map(str.isalpha, said)):
                yield sentence
            continue
        yield from _outcomes_in(text, sentence, understood)
        promise = _TO_COME.search(text, start, end)
        if promise and promise.start() not in understood and not _CONDITION.search(said):
            yield sentence


def _outcomes_in(text: str, sentence: Span, understood: set[int]) -> Iterator[Span]:
    for found in _OUTCOME.finditer(text, *sentence):
        at = found.start("verb") if found["verb"] else found.start()
        if at not in understood and is_stated(text, at):
            yield around(text, at, found.end())


def _covered_by(statements: Sequence[Statement]) -> set[int]:
    return {position for statement in statements for position in range(statement.start, statement.end)}
