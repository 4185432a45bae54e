"""Sentences that say that something was done, or is under way: in a policy's words, or in English of a refund."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from approvals.replies.sentences import CLAUSE_END, REACH, around, end_of, is_stated, start_of
from policy.files.format.tools import Claims
from policy.language.phrases import pattern_of

_PAID = r"refunded|reimbursed|credited|repaid"
_UNDONE = r"reversed|voided|removed|returned|cancell?ed|taken off|undone|waived|released|restored"
_DONE = (
    r"issued|processed|completed?|sent|made|paid|added|applied|g(?:iven|ave)|successful|succeeded|done|confirmed"
    r"|(?:gone|went) through|finali[sz]ed|posted|deposited|transferred|wired|placed|put|sorted|settled|cleared|handled"
    r"|(?:taken|took) care of|all set|landed|arrived|reached|received|got(?:ten)?|actioned|pushed"
)
_BEGUN = (
    r"approved|authori[sz]ed|granted|arranged|scheduled|started|initiated|submitted|begun|pending"
    r"|(?<!for )(?<!and )(?<!by )(?:processing|issuing|refunding|crediting|reversing)"
    r"|under ?way|in progress|on (?:its|the|their) way|(?:heading|headed|coming) back"
)
_ONLY_TO_A_PERSON = r" (?:(?:for|to|an?|our|the) ){0,2}(?:approval|review|look|check|investig|manager|team|on hold)"
_VERB = re.compile(
    rf"\b(?:(?P<begun>being (?:{_PAID}|{_UNDONE}|{_DONE})|{_BEGUN})|{_PAID}|(?P<undone>{_UNDONE})|{_DONE}"
    rf"|(?:is|are|'s) (?:now |already )?(?:back|in your)|back (?:in|on) your|have(?= your money back))\b"
    rf"(?!{_ONLY_TO_A_PERSON})",
    re.IGNORECASE,
)
_NAMES_ITSELF = re.compile(r"refund|reimburs|credit|repaid", re.IGNORECASE)
_THING = (
    r"\b(refund|reimbursement|reversal|money|funds|credit)s?\b"
    r"(?! (?:request(?!.{0,9} (?:complete|processed|approved))|polic|card|form|window|option))"
)
_CHARGE = r"\b(charge|payment|transaction|amount|fee|debit)s?\b(?! method)"  # money goes back when one is undone
_SUBJECT, _CHARGE_AS_SUBJECT = re.compile(_THING, re.IGNORECASE), re.compile(_CHARGE, re.IGNORECASE)
_HEADLINE = re.compile(r"(?:of|for|on|order|status|[¤~: ])*")  # "Refund of ₹500 issued"
_COMES_BACK = re.compile(r"returned|reversed|back|way")  # said of an amount, these need no word for a refund
_BETWEEN = (
    r" (?:(?:you|an?|the|your|this|that|it|full|partial|store|goodwill|processing|through|duplicate|second|extra"
    r"|double|whole|entire|amount|payment|¤+) ){0,4}"
)
_OBJECT = re.compile(rf"{_BETWEEN}(?:{_THING}|¤* ?back\b)", re.IGNORECASE)
_CHARGE_AS_OBJECT = re.compile(_BETWEEN + _CHARGE, re.IGNORECASE)
_ABOUT_THE_THING = re.compile(r"\b(?:has|have|is|are|was|were|been)\b|'s\b")
_NEEDS_NO_HELPER = re.compile(r"through|^(?:is|are|'s) |landed|arrived|cleared|posted|succeeded")


class Statement(NamedTuple):
    start: int
    end: int
    verb_at: int
    done: bool  # otherwise only started
    tools: frozenset[str] = frozenset()  # those whose words it uses. With none, it is about money going back
    of_credit: bool = False  # otherwise of a refund


def statements_in(text: str) -> Iterator[Statement]:
    """`text` has its amounts overwritten with ¤, and its references with something that is no word."""
    for verb in _VERB.finditer(text):
        clause = around(text, *verb.span())
        if (thing := _thing_of(verb, text, clause.start)) and is_stated(text, verb.start()):
            yield Statement(*clause, verb.start(), verb["begun"] is None, of_credit="credit" in thing.lower())


def claims_in(written: str, text: str, words: Mapping[str, Claims]) -> Iterator[Statement]:
    """`written` is `text` with nothing overwritten. Tools that share a word share the statement."""
    tools: dict[Statement, set[str]] = {}
    for tool, claims in words.items():
        begun = [found for phrase in claims.started for found in pattern_of(phrase).finditer(written)]
        begun_at = {position for found in begun for position in range(*found.span())}
        ended = [found for phrase in claims.done for found in pattern_of(phrase).finditer(written)]
        for found, done in [*((each, False) for each in begun), *((each, True) for each in ended)]:
            at, (start, end) = found.start("last"), found.span()
            own = written[start_of(CLAUSE_END, written, start) : end_of(CLAUSE_END, written, end)]
            if (done and at in begun_at) or any(pattern_of(word).search(own) for word in claims.unless):
                continue
            if is_stated(text, at) and is_stated(text, start):
                is_done = done and not written.endswith("being ", 0, at)
                tools.setdefault(Statement(*around(text, start, end), at, is_done), set()).add(tool)
    return (statement._replace(tools=frozenset(names)) for statement, names in tools.items())


def _thing_of(verb: re.Match[str], text: str, start: int) -> str | None:
    """The words that make this verb one about money going back, if there are any."""
    said = verb[0].lower()
    undoes = verb["undone"] or re.search("revers|back", said)
    if found := _NAMES_ITSELF.search(said):
        return found[0]
    for pattern in (_OBJECT, _CHARGE_AS_OBJECT) if undoes else (_OBJECT,):
        if (found := pattern.match(text, verb.end(), verb.end() + REACH)) and not _is_refund_undone(said, found[0]):
            return found[0]
    for pattern in (_SUBJECT, _CHARGE_AS_SUBJECT) if undoes else (_SUBJECT,):
        if (subject := _before(verb, pattern, text, start)) and not _is_refund_undone(said, subject[0]):
            between = text[subject.end() : verb.start()].lower()
            is_passive = _ABOUT_THE_THING.search(between) and not re.search(r"\b(?:we|i|you)(?: have| has)? $", between)
            if is_passive or _HEADLINE.fullmatch(between) or _NEEDS_NO_HELPER.search(said):
                return subject[0]
    return said if "¤" in text[start : verb.start()] and _COMES_BACK.search(said) else None


def _before(verb: re.Match[str], pattern: re.Pattern[str], text: str, start: int) -> re.Match[str] | None:
    found = pattern.search(text, start, verb.end())
    return found if found and found.end() <= verb.start() else None


def _is_refund_undone(verb: str, thing: str) -> bool:
    """A refund that was cancelled is the opposite of a charge that was."""
    return bool(re.search("cancel|void|remov|revers|undone", verb) and _NAMES_ITSELF.search(thing))
