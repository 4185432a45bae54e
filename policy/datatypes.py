"""What goes into a policy decision, and what comes out."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from enum import IntEnum, StrEnum
from typing import Any, NotRequired, TypedDict

SUBJECT = "subject"  # the customer's seat, in a tool that has `confirm`; in any other it is a role like the rest
LONGEST_COVERED_WAIT = timedelta(days=31)  # how far ahead a request's times follow the rota
AMOUNT_DIFFERS, CHOICE_NOT_MENTIONED, WISH_NOT_MET = "amount_differs_from_quote", "choice_not_mentioned", "wish_not_met"
OWN_SIGNALS = ("injection", AMOUNT_DIFFERS, CHOICE_NOT_MENTIONED, WISH_NOT_MET)


class Priority(IntEnum):
    LOW = -1
    NORMAL = 0
    HIGH = 1
    URGENT = 2


class Kind(StrEnum):
    ALLOW = "ALLOW"
    REQUIRE_APPROVAL = "REQUIRE_APPROVAL"
    DENY = "DENY"
    NEEDS_INFO = "NEEDS_INFO"


class Code(StrEnum):
    """The gate's own verdict codes. A policy adds its own."""

    TOOL_NOT_ALLOWED = "TOOL_NOT_ALLOWED"
    SCHEMA_INVALID = "SCHEMA_INVALID"
    POLICY_DENIED = "POLICY_DENIED"
    POLICY_ERROR = "POLICY_ERROR"
    FACTS_UNAVAILABLE = "FACTS_UNAVAILABLE"
    CANNOT_SEND = "CANNOT_SEND"
    READ_REFUSED = "READ_REFUSED"
    FACTS_UNSTABLE = "FACTS_UNSTABLE"
    ALREADY_REQUESTED = "ALREADY_REQUESTED"
    ALREADY_DONE = "ALREADY_DONE"
    POSSIBLE_REPEAT = "POSSIBLE_REPEAT"
    COOLDOWN = "COOLDOWN"
    TOO_MANY_PENDING = "TOO_MANY_PENDING"
    STOPPED = "STOPPED"
    DAILY_CAP = "DAILY_CAP"  # a full cap that names no code of its own


class Observed(StrEnum):
    """What a read-back shows of an action."""

    SUCCEEDED = "succeeded"
    PENDING = "pending"
    FAILED = "failed"
    ABSENT = "absent"
    DIFFERENT = "different"


class ExpressionError(Exception):
    """An expression failed, or gave the wrong type. The message is for people, not for agents.

    Part of it is logged, so it quotes values only by way of `policy.language.failures.failure_in_cel`.
    """


@dataclass(frozen=True, slots=True)
class Tightening:
    """A team's extra limits on one tool for its own agents. They can only make a verdict stricter."""

    team: str
    tool: str
    approver: str | None = None  # a seat for this role is added wherever a person is asked
    ask_over: Mapping[str, int] | None = None  # currency → minor units; above it, or unlisted, `approver` is asked
    daily_amount: Mapping[str, int] | None = None  # for each agent
    daily_count: int | None = None  # for each agent


@dataclass(frozen=True, slots=True)
class Identity:
    """Who asks, and for whom. None of it comes from the model."""

    agent: str
    roles: tuple[str, ...]
    subject: str
    attributes: Mapping[str, Any] = field(default_factory=dict)
    signals: Mapping[str, float] = field(default_factory=dict)
    tightenings: tuple[Tightening, ...] = ()
    undoing: bool = False  # a reviewer's undo, which the agent's allow-list does not cover


@dataclass(frozen=True, slots=True)
class Action:
    tool: str
    arguments: dict[str, Any]
    request_id: str = ""
    idempotency_key: str = ""


@dataclass(frozen=True, slots=True)
class Call:
    """A connector call with its values worked out."""

    connector: str
    operation: str
    values: dict[str, Any]

    @property
    def spelling(self) -> str:
        """The same for the same call. To Python 1, 1.0 and true are equal, and to a service they are not."""
        return json.dumps([self.connector, self.operation, self.values], sort_keys=True)


@dataclass(frozen=True, slots=True)
class Amount:
    minor: int
    currency: str


@dataclass(frozen=True, slots=True)
class CapUse:
    """What an action takes from one cap."""

    cap: str
    counter: str  # names the policy, cap, scope and currency, and stays the same across versions
    day: date
    units: int
    limit: int
    currency: str | None  # None for a count
    since: int | None = None  # the second of Unix time at which its window begins; None for a daily cap
    window: str = ""  # in words


@dataclass(slots=True)
class Facts:
    """What has been fetched so far. A value of None is "not found"."""

    values: dict[str, Any] = field(default_factory=dict)
    caps_used: dict[str, int] = field(default_factory=dict)  # by CapUse.cap, without this action
    approved_writes: int | None = None  # of this tool as it is now defined, for probation


@dataclass(frozen=True, slots=True)
class NeedFact:
    name: str
    call: Call


@dataclass(frozen=True, slots=True)
class NeedEach:
    """A fact with `each`: the replies to these calls, in their order."""

    name: str
    calls: tuple[Call, ...]


@dataclass(frozen=True, slots=True)
class NeedCap:
    use: CapUse


@dataclass(frozen=True, slots=True)
class NeedProbation:
    """Asks for `Facts.approved_writes`, which need not be counted past `enough`."""

    enough: int


Need = NeedFact | NeedEach | NeedCap | NeedProbation


@dataclass(frozen=True, slots=True)
class CheckResult:
    name: str
    passed: bool
    code: str | None = None
    reason: str | None = None
    blocking: bool = True  # False for a flag
    suspicious: bool = False


@dataclass(frozen=True, slots=True)
class Ask:
    """Who must approve, why, and by when."""

    approvers: dict[str, int]
    reason: str  # for people only
    ttl: timedelta
    remind_after: timedelta
    escalate_after: timedelta
    escalate_to: tuple[str, ...] = ()
    confirm_ttl: timedelta | None = None  # the customer's time, if they are asked; the other times start at their yes
    covered_ttl: timedelta | None = None
    priority: Priority = Priority.NORMAL
    follow_up: str | None = None

    @property
    def staff(self) -> dict[str, int]:
        return staff_among(self.approvers, self.confirm_ttl is not None)

    def also_because(self, reason: str) -> "Ask":
        return self if reason in self.reason else replace(self, reason=f"{self.reason}; {reason}")


@dataclass(frozen=True, slots=True)
class Verdict:
    kind: Kind
    code: str | None = None
    reason: str | None = None  # what the agent may read
    error: str | None = None  # what went wrong, for people only
    checks: tuple[CheckResult, ...] = ()  # those that were tried, in order
    rule: int | None = None  # the rule that matched, counted from 1
    cite: str | None = None
    ask: Ask | None = None
    tell: str | None = None
    sample: float = 0.0
    caps: tuple[CapUse, ...] = ()  # to reserve; on a denial by a cap, the one that is full
    amount: Amount | None = None
    target: str | None = None
    staff_by_signal: bool = False  # no rule would ask them, but for a signal

    @property
    def staff(self) -> dict[str, int]:
        """With none, it counts as running alone, whether or not the customer is asked."""
        return self.ask.staff if self.ask else {}

    @property
    def asks_staff_anyway(self) -> bool:
        """Text can move a signal, so staff whom only a signal asks cannot stand in for others."""
        return bool(self.staff) and not self.staff_by_signal


Lines = list[list[str]]


class Row(TypedDict):
    """One labelled part of a finding or a diff. Plain text is one line of one cell, with no columns."""

    label: str
    columns: list[str]
    lines: Lines
    before: NotRequired[Lines]  # of a change, whose `lines` are what will be
    link: NotRequired[str]


@dataclass(frozen=True, slots=True)
class Evidence:
    """An action as its reviewer reads it and as it will run."""

    summary: str
    public_summary: str  # with `redact` arguments masked, for lists and notifications
    if_approved: str
    if_rejected: str
    findings: dict[str, str | list[Row]]  # fact → its finding
    bound: dict[str, Any]  # fact → what must still be the same; a `bind: false` fact is left out
    diff: list[Row] | dict[str, Any] | None  # rows, or {"before": ..., "after": ...}
    confirm: str | None  # what the customer reads
    run: Call | None
    verify: Call | None


def staff_among(approvers: Mapping[str, int], has_customer: bool) -> dict[str, int]:
    return {role: seats for role, seats in approvers.items() if not (has_customer and role == SUBJECT)}
