"""Checking a draft reply. It is a filter: only a request's `customer_message` is true by construction."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from accounts.models import Agent
from accounts.names import folded
from approvals.replies.amounts import Amount, amounts_in
from approvals.replies.backing import Backing, Write, backing_for
from approvals.replies.doubt import doubts_in, refunds_hinted_in
from approvals.replies.mentions import CITATION, DATE, EMAIL, Span, cards_in, citation_of, references_in
from approvals.replies.statements import Statement, claims_in, statements_in
from audit.as_of import AsOf
from common.spelling import normalized
from policy.language.phrases import UNSPACED

LONGEST_DRAFT = 50_000
MOST_PROBLEMS = 50
LONGEST_QUOTE = 160

_CAPITALS = re.compile(r"\b[A-Z]{5,}\b")  # a booking's code may have no digit
_EASTERN_SIGNS = {"円": "¥", "元": "¥", "원": "₩"}

Placed = TypeVar("Placed", Amount, Span)


class Fault(StrEnum):
    CARD_NUMBER = "CARD_NUMBER"
    UNBACKED_EMAIL = "UNBACKED_EMAIL"
    UNBACKED_CITATION = "UNBACKED_CITATION"
    UNBACKED_AMOUNT = "UNBACKED_AMOUNT"
    UNBACKED_REFERENCE = "UNBACKED_REFERENCE"
    NOT_CONFIRMED = "NOT_CONFIRMED"
    NOT_STARTED = "NOT_STARTED"
    IN_DOUBT = "IN_DOUBT"


_MESSAGES = {
    Fault.CARD_NUMBER: "This looks like a full card number. Give its last four digits at most.",
    Fault.UNBACKED_EMAIL: "This address is in no record of this customer's. It may be somebody else's.",
    Fault.UNBACKED_CITATION: "No policy that was fetched or applied for this customer has this citation.",
    Fault.UNBACKED_AMOUNT: "This amount is in no record that was fetched or verified for this customer.",
    Fault.UNBACKED_REFERENCE: "This is in no record of this customer's. It may be made up, or somebody else's.",
    Fault.NOT_CONFIRMED: "This says that something was done, and the system of record has not confirmed that.",
    Fault.NOT_STARTED: "This says that something is under way, and no such action has been started.",
    Fault.IN_DOUBT: "This may say that something was done, and the system of record has not confirmed that.",
}


class Problem(NamedTuple):
    code: Fault
    text: str
    message: str


def check_reply(
    text: str,
    as_of: AsOf,
    *,
    agent: Agent,
    subject: str,
    task_id: str | None,
    attributes: Mapping[str, Any],
    allowed: Iterable[str] = (),
    after: UUID | None = None,
) -> list[Problem]:
    """`allowed` are addresses, numbers and amounts that any reply may hold, such as the shop's own."""
    backing = backing_for(agent, subject, task_id, attributes, as_of, after)
    faults = dict.fromkeys(_faults(_Draft(text), backing, {folded(each) for each in allowed}))
    return [Problem(code, quote, _MESSAGES[code]) for code, quote in list(faults)[:MOST_PROBLEMS]]


class _Draft:
    """The text as its reader sees it. What has been dealt with is overwritten in `rest`, which keeps its length."""

    def __init__(self, text: str) -> None:
        seen = normalized("NFKC", "".join(c for c in text if c not in "*`" and unicodedata.category(c) != "Cf"))
        self.text = self.rest = re.sub(r"[^\S\n]+", " ", seen.replace("\u2019", "'"))

    def take_unspaced(self) -> None:
        """Or a whole sentence with a number in it would be one word."""
        signed = re.sub(r"(?<=\d)[円元원]", lambda sign: _EASTERN_SIGNS[sign[0]], self.rest)
        self.rest = re.sub(rf"(?!。)[{UNSPACED}]", "~", signed)

    def quote(self, span: Amount | Span | Statement) -> str:
        return self.text[span.start : span.end].strip()[:LONGEST_QUOTE]

    def take(self, spans: Iterable[Placed], filler: str = "~") -> list[Placed]:
        taken, characters = list(spans), list(self.rest)
        for start, end, *_ in taken:
            characters[start:end] = filler * (end - start)
        self.rest = "".join(characters)
        return taken

    def take_all(self, pattern: re.Pattern[str]) -> list[re.Match[str]]:
        found = list(pattern.finditer(self.rest))
        self.take(Span(*each.span()) for each in found)
        return found


def _faults(draft: _Draft, backing: Backing, allowed: set[str]) -> Iterator[tuple[Fault, str]]:
    known = backing.known
    for card in draft.take(cards_in(draft.rest)):
        yield Fault.CARD_NUMBER, f"•••• {''.join(filter(str.isdecimal, draft.quote(card)))[-4:]}"
    draft.text = draft.rest  # so that no later quotation repeats a card's number
    draft.take_unspaced()
    for email in draft.take_all(EMAIL):
        if not known.has(email[0]) and folded(email[0]) not in allowed:
            yield Fault.UNBACKED_EMAIL, email[0][:LONGEST_QUOTE]
    for cited in draft.take_all(CITATION):
        if citation_of(cited) not in known.citations and folded(cited[0]) not in allowed:
            yield Fault.UNBACKED_CITATION, cited[0]
    draft.take_all(DATE)
    amounts = draft.take(amounts_in(draft.rest), "¤")
    # Longest first, since the first that matches is taken, and a set's order differs between processes.
    if phrases := "|".join(re.escape(each) for each in sorted(allowed, key=len, reverse=True) if each):
        draft.take_all(re.compile(rf"(?<!\w)(?:{phrases})(?![\w-])", re.IGNORECASE))
    references = draft.take(references_in(draft.rest))

    claims = list(claims_in(draft.text, draft.rest, backing.words))
    claimed = {claim.verb_at for claim in claims}
    statements = [*claims, *(each for each in statements_in(draft.rest) if each.verb_at not in claimed)]
    for statement in statements:
        named = [draft.quote(each) for each in _within(statement, references)]
        named += _CAPITALS.findall(draft.rest, statement.start, statement.end)
        if not _is_borne_out(statement, _within(statement, amounts), named, backing):
            yield Fault.NOT_CONFIRMED if statement.done else Fault.NOT_STARTED, draft.quote(statement)
    for doubt in _doubts(draft, statements, backing):
        yield Fault.IN_DOUBT, draft.quote(doubt)
    totals = _totals([each for each in backing.writes if each.in_task and each.started and _pays_back(each)])
    for amount in amounts:
        is_total = any(amount.is_(*total) for total in totals)
        if not (known.has_amount(amount) or is_total or folded(draft.quote(amount)) in allowed):
            yield Fault.UNBACKED_AMOUNT, draft.quote(amount)
    for word in map(draft.quote, references):
        if not (known.has(word) or (word.isdecimal() and Decimal(word) in known.amounts)):
            yield Fault.UNBACKED_REFERENCE, word


def _doubts(draft: _Draft, statements: list[Statement], backing: Backing) -> Iterator[Span]:
    in_task = [each for each in backing.writes if each.in_task]
    if any(each.unconfirmed for each in in_task):
        denials = [word for words in backing.words.values() for word in words.unless]
        doubts = doubts_in(draft.text, draft.rest, statements, denials)
    elif not any(each.started for each in in_task):
        doubts = refunds_hinted_in(draft.rest, statements)
    else:
        return
    said_by_gate = (re.finditer(re.escape(_Draft(each).text), draft.text) for each in backing.messages if each)
    gates_own = {position for each in said_by_gate for found in each for position in range(*found.span())}
    yield from (doubt for doubt in doubts if doubt.end - 1 not in gates_own)


def _within(statement: Statement, found: Sequence[Placed]) -> Sequence[Placed]:
    return found[bisect_left(found, (statement.start,)) : bisect_left(found, (statement.end,))]


def _pays_back(write: Write) -> bool:
    return write.is_refund or write.is_credit


def _is_about(statement: Statement, write: Write) -> bool:
    if statement.tools:
        return write.tool in statement.tools
    return write.is_refund or (write.is_credit and statement.of_credit)


def _is_borne_out(statement: Statement, amounts: Sequence[Amount], named: list[str], backing: Backing) -> bool:
    """Another task's action bears out only a statement that gives its reference."""
    references = set(map(folded, named))
    meant = [each for each in backing.writes if _is_about(statement, each)]
    meant = [each for each in meant if each.in_task or each.reference in references]
    if not any(each.value is not None and _pays_back(each) for each in meant):
        # Beside a booking, an amount may be a fare or a fee. It tells actions apart only if it is one's own.
        amounts = [amount for amount in amounts if any(amount.value == each.value for each in meant)]

    def is_true_of(write: Write) -> bool:
        return write.done if statement.done else write.started

    # A reference that is on no record is a fault of its own.
    if on_record := references & backing.known.values:
        meant = [each for each in meant if not on_record.isdisjoint(each.known.values)]
    elif not amounts:  # Nothing says which is meant.
        meant = [*meant[:1], *(each for each in meant if each.unconfirmed)]
        return bool(meant) and all(map(is_true_of, meant))
    true_of = list(filter(is_true_of, meant))
    if not all(any(word in each.known.values for each in true_of) for word in on_record):
        return False
    if not amounts:
        # Requests for one customer share facts, so those that match the most references are the ones meant.
        most = max(len(on_record & each.known.values) for each in true_of)
        return not any(
            each.unconfirmed and not is_true_of(each) and len(on_record & each.known.values) >= most for each in meant
        )
    stated = min(amounts, key=lambda amount: min(abs(edge - statement.verb_at) for edge in amount[:2]))
    singly = [(payment.value, payment.currency) for payment in true_of if payment.value is not None]
    return any(stated.is_(*each) for each in (*singly, *_totals(true_of)))


def _totals(payments: list[Write]) -> list[tuple[Decimal, str | None]]:
    sums: dict[str | None, Decimal] = {}
    for payment in payments:
        if payment.value is not None:
            sums[payment.currency] = sums.get(payment.currency, Decimal()) + payment.value
    return [(total, currency) for currency, total in sums.items()]
