"""Checks and rules, which give the verdict."""

from collections.abc import Mapping
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from policy.datatypes import SUBJECT, CheckResult
from policy.files.format.values import Name, Period, Seats, Variable, VerdictCode
from policy.files.part import Part
from policy.language.expressions import Expr, Text


class Check(Part):
    name: str
    wish: Variable | None = None
    """One of the file's `wishes`. The check applies only if the customer has voiced it."""
    must: Expr
    reason: Text | None = None
    """What the agent is told when it fails."""
    deny: VerdictCode | None = None
    needs_info: VerdictCode | None = None
    flag: VerdictCode | None = None
    """A failure is logged and shown, and does not block."""
    suspicious: bool = False
    """A failure is logged as a bypass attempt."""

    @model_validator(mode="after")
    def _has_one_result(self) -> Self:
        if [self.deny, self.needs_info, self.flag].count(None) != 2:
            raise ValueError("A check needs exactly one of deny, needs_info and flag, such as `deny: NOT_OWNER`.")
        return self

    @property
    def always_guards(self) -> bool:
        return self.flag is None and self.wish is None

    def applies(self, signals: Mapping[str, float]) -> bool:
        return self.wish is None or signals.get(self.wish, 0.0) > 0.5

    @cached_property
    def passed(self) -> CheckResult:
        return CheckResult(self.name, True, blocking=self.flag is None)


LARGEST_BATCH = 500


class Bulk(Part):
    up_to: Annotated[int, Field(ge=2, le=LARGEST_BATCH)]
    """The most requests in one batch."""
    second: Name | None = None
    """The role of the second person, who approves a batch as a whole. Any of the rule's approvers if left out."""


def _as_chain(written: object) -> object:
    return [written] if isinstance(written, str) else () if written is None else written


Chain = Annotated[
    tuple[Name, ...], Field(max_length=10), BeforeValidator(_as_chain, json_schema_input_type=str | list[str] | None)
]
FOR_STAFF = {"covered_ttl", "remind_after", "escalate_after", "escalate_to", "priority", "follow_up"}
_KEYS_OF = {
    "allow": {"tell", "sample"},
    "ask": {"approvers", "ttl", *FOR_STAFF, "bulk"},
    "deny": {"code"},
}


class Rule(Part):
    when: Expr | None = None
    within: tuple[str, ...] = ()
    """The rule matches only while these caps have room."""
    then: Literal["allow", "ask", "deny"]
    reason: Text | None = None
    cite: str | None = None
    tell: Name | None = None
    """A role that is notified afterwards."""
    sample: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The share that is reviewed afterwards."""
    approvers: Seats = {}
    """Role: number of people. `subject: 1` asks the customer first, in a tool that has `confirm`."""
    ttl: Period | None = None
    covered_ttl: Period | None = None
    """It expires once somebody who can decide it has been on duty for this long, or at `ttl` if that comes first."""
    remind_after: Period | None = None
    escalate_after: Period | None = None
    escalate_to: Chain = ()
    """A role that can also approve after `escalate_after`, or a list of roles that join one by one."""
    priority: Literal["low", "normal", "high", "urgent"] = "normal"
    """It orders the queue."""
    follow_up: Name | None = None
    """A role that is handed the case if it expires."""
    bulk: Bulk | None = None
    """Lets many of its requests be decided at once, even if they cannot be undone."""
    code: VerdictCode | None = None

    @model_validator(mode="after")
    def _keys_suit_the_result(self) -> Self:
        for then, keys in _KEYS_OF.items():
            if then == "allow" and self.approvers.keys() == {SUBJECT}:
                continue  # What only the customer confirms runs with nobody on staff.
            if then != self.then and (stray := sorted(keys & self.model_fields_set)):
                raise ValueError(f"`{stray[0]}` belongs to `then: {then}`, and this rule is `then: {self.then}`.")
        if self.when is None and "when" in self.model_fields_set:
            raise ValueError("`when` has no value. For a rule that matches everything, leave it out.")
        if self.then == "ask" and not self.approvers:
            raise ValueError("Say who is asked, such as `approvers: {support_lead: 1}`.")
        if self.then == "deny" and self.within:
            raise ValueError("A denial uses no cap. To deny when a cap is full, list it in the tool's `caps`.")
        return self

    def escalation_step(self, ttl: timedelta) -> timedelta:
        """Unless it is given, the time is shared equally between the approvers and each role of the chain."""
        return self.escalate_after or (self.covered_ttl or ttl) / (1 + (len(self.escalate_to) or 1))

    @property
    def catches_all(self) -> bool:
        return not self.within and (self.when is None or self.when.source == "true")
