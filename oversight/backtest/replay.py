"""Deciding one stored request again, on what was stored with it and with those before it."""

from collections.abc import Mapping
from contextlib import suppress
from enum import StrEnum
from functools import cache, cached_property
from typing import Any, NamedTuple

import orjson

from approvals.core.caps import reservation
from approvals.core.history import facts_of, histories_in
from approvals.core.records import AssessmentRecord, Reservation, signals_of
from approvals.core.states import NEVER_RAN, State
from approvals.proposing.case import action_of
from oversight.backtest.agent_history import AgentHistory
from oversight.backtest.cap_history import NEVER, CapHistory
from oversight.backtest.in_common import InCommon, in_common
from oversight.backtest.stored import Stored
from policy.datatypes import (
    CapUse,
    Code,
    ExpressionError,
    Facts,
    Identity,
    Kind,
    NeedEach,
    NeedFact,
    Verdict,
    staff_among,
)
from policy.decision.authorize import screen
from policy.decision.dry_run import as_shown
from policy.decision.lookups import decide
from policy.decision.scope import Scope
from policy.files.spec import Policy
from policy.versions import compiled

_NOT_THE_POLICY = frozenset(
    {Code.FACTS_UNAVAILABLE, Code.FACTS_UNSTABLE, Code.TOO_MANY_PENDING, Code.STOPPED}
    | {Code.CANNOT_SEND, Code.READ_REFUSED}
    | {Code.ALREADY_REQUESTED, Code.ALREADY_DONE, Code.POSSIBLE_REPEAT, Code.COOLDOWN}
)


class Unknown(Exception):
    """The record lacks something that the candidate needs. The message says what."""


class Unchanged(StrEnum):
    SAME = "same"
    LEFT_OUT = "left out"


class Decision(NamedTuple):
    """As much of a verdict as makes a difference to anybody."""

    kind: str
    code: str | None
    approvers: Mapping[str, int] | None
    asks_subject: bool

    @property
    def staff(self) -> dict[str, int]:
        return staff_among(self.approvers or {}, self.asks_subject)

    @classmethod
    def of(cls, verdict: Verdict) -> "Decision":
        ask = verdict.ask
        return cls(verdict.kind, verdict.code, ask.approvers if ask else None, bool(ask and ask.confirm_ttl))

    def __str__(self) -> str:
        if self.kind == Kind.REQUIRE_APPROVAL:
            seats = [role if count == 1 else f"{count} of {role}" for role, count in sorted(self.staff.items())]
            return "asks " + " and ".join(["the customer"] * self.asks_subject + seats)
        if self.kind == Kind.ALLOW:
            return "runs alone"
        return f"{'denied' if self.kind == Kind.DENY else 'needs more information'} ({self.code})"


class Changed(NamedTuple):
    before: Decision
    after: Decision

    @property
    def loses_staff(self) -> bool:
        return bool(self.before.staff and not self.after.staff)


class Replayer:
    """Give it requests oldest first, because each takes from the caps of those after it."""

    def __init__(self, candidate: Policy) -> None:
        self.candidate, self.past, self.caps = candidate, AgentHistory(), CapHistory(candidate)
        self._against = cache(self._compare)

    def replay(self, stored: Stored) -> Changed | Unchanged | Unknown:
        self.caps.advance_to(stored.first_at)
        result: Changed | Unchanged | Unknown
        try:
            result, verdict = self._decide(stored)
        except Unknown as unknown:
            result, verdict = unknown, None
        self._take_from_caps(stored, result if isinstance(result, Changed) else None, verdict)
        return result

    def _decide(self, stored: Stored) -> tuple[Changed | Unchanged, Verdict | None]:
        if stored.code in _NOT_THE_POLICY and not _denied_by_policy(stored):
            return Unchanged.LEFT_OUT, None
        if stored.erased:
            raise Unknown("its payload has been erased")
        old, alike = self._against(stored.version_id, stored.tool)
        # A verdict is a pure function of what is stored, of what is the same here, and of how full its caps are.
        if alike.decides_alike and not alike.caps & self.caps.moved:
            return Unchanged.SAME, None
        return _Replay(stored, old, self.past, self.caps).under(self.candidate, alike)

    def _take_from_caps(self, stored: Stored, change: Changed | None, verdict: Verdict | None) -> None:
        """With no new verdict, it takes what it really took."""
        real: list[Reservation] = orjson.loads(stored.last_reservations_text)
        would, until = real, stored.last_changed_at if stored.state in NEVER_RAN else NEVER
        self.caps.hold(real, stored.first_at, until, real=True)
        if verdict:
            would = [] if verdict.code else [reservation(use, stored.first_at) for use in verdict.caps]
            if change and (change.before.code or change.loses_staff):  # Whatever stopped it would not have.
                until = until if stored.state == State.FAILED else NEVER
            elif stored.last_amount_minor is not None:  # It may have been amended.
                for share in would:
                    share["units"] = stored.last_amount_minor if share["currency"] else 1
            if change or [share["counter"] for share in would] != [share["counter"] for share in real]:
                self.caps.moved.update(share["cap"] for share in (*real, *would))
        self.caps.hold(would, stored.first_at, until, real=False)

    def _compare(self, version_id: int | None, tool: str) -> tuple[Policy | None, InCommon]:
        old = compiled(version_id) if version_id else None
        return old, in_common(old, self.candidate, tool)


def _denied_by_policy(stored: Stored) -> bool:
    """A policy's rule, cap or check can use a code that the gate uses too."""
    assessment = orjson.loads(stored.assessment_text)
    codes = [check["code"] for check in assessment.get("checks", ())]
    return bool(stored.rule or assessment.get("caps") or stored.code in codes)


class _Replay:
    def __init__(self, stored: Stored, old: Policy | None, past: AgentHistory, caps: CapHistory) -> None:
        action, proposal = orjson.loads(stored.action_text), orjson.loads(stored.proposal_text)
        if not (then := past.of(action["agent"], stored.tool, stored.created_at)):
            raise Unknown("the log does not say which roles its agent had")
        roles, limits = then
        self.stored, self.old, self.caps, self.now = stored, old, caps, stored.created_at
        self.assessment: AssessmentRecord = orjson.loads(stored.assessment_text)
        self.assessment["facts"] = facts_of(self.assessment)
        for name, entries in histories_in(self.assessment).items():
            if self.assessment["sources"][name].get("respelt"):
                raise Unknown("requests under another spelling of its subject bore on it, and were not stored")
            if any("id" in each and "arguments" not in each for each in entries):
                raise Unknown("a request in its history has been erased")
        self.before = Decision(stored.kind, stored.code, action["approvers"], "confirm" in (action["evidence"] or ()))
        self.had_conversation = "transcript" in proposal
        self.action = action_of(stored.id, stored.tool, action["arguments"])
        self.identity = Identity(
            action["agent"],
            roles,
            action["subject"],
            proposal["attributes"],
            signals_of(proposal),
            limits,
            stored.undoing,
        )

    def under(self, policy: Policy, alike: InCommon) -> tuple[Changed | Unchanged, Verdict | None]:
        if self.stored.code == Code.SCHEMA_INVALID and self._refused_as_sent(policy):
            return Unchanged.SAME, None
        if self.had_conversation:
            self._require_the_same_wishes(policy)
        facts = Facts({name: value for name, value in self.assessment["facts"].items() if name in alike.facts})
        counted_otherwise = policy.caps.keys() - alike.caps
        self._recorded = {
            cap: used for cap, used in self.assessment["caps_used"].items() if cap not in counted_otherwise
        }
        verdict = self._decide(policy, facts)
        if verdict.kind is Kind.ALLOW or verdict.ask:
            tool = policy.tools[self.stored.tool]
            if self.stored.code == Code.POLICY_ERROR and tool.effect == "read" and tool.connector and not verdict.ask:
                raise Unknown("the answer to this read was not stored")
            was_described = self.stored.kind == verdict.kind or (self.stored.code is None and tool.effect != "read")
            if not (alike.reads_alike and was_described):
                verdict, _ = as_shown(verdict, self.identity, self.action, facts, policy, self.now)
        after = Decision.of(verdict)
        if after == self.before or (not after.code and self._asked_by_the_gate(after)):
            return Unchanged.SAME, verdict
        return Changed(self.before, after), verdict

    def _require_the_same_wishes(self, policy: Policy) -> None:
        old, new = (each.tools.get(self.stored.tool) if each else None for each in (self.old, policy))
        for wish, words in new.wishes.items() if new else ():
            if not (old and old.wishes.get(wish) == words):
                raise Unknown(f"its conversation was not searched for these words of the wish {wish}")

    def _decide(self, policy: Policy, facts: Facts) -> Verdict:
        self._digest = tool.digest if (tool := policy.tools.get(self.stored.tool)) else None
        return decide(self.identity, self.action, facts, policy, self.now, self)

    def approved_writes(self, enough: int) -> int:
        """A changed tool starts a probation of its own. What matters is what runs alone after it."""
        return (self.assessment["approved_writes"] or 0) if self.stored.probation == self._digest else enough

    @cached_property
    def _then(self) -> Scope:
        """For working out again what was fetched, since only the answers are stored."""
        assert self.old
        return Scope(self.identity, self.action, Facts(self.assessment["facts"]), self.old, self.now)

    @cached_property
    def _replies(self) -> dict[str, Any]:
        """By the spelling of the call that got each, whichever fact it was for."""
        then, replies = self._then, dict[str, Any]()
        for name, value in self.assessment["facts"].items():
            with suppress(ExpressionError):
                fact = then.definition.facts[name]
                if fact.each:
                    calls = then.calls_for_each(fact, then.value(fact.each))
                    replies |= {call.spelling: reply for call, reply in zip(calls, value, strict=False)}
                else:
                    replies[then.call(fact).spelling] = value
        return replies

    def fact(self, need: NeedFact) -> Any:
        name, spelling = need.name, need.call.spelling
        if self.assessment["facts"] and spelling in self._replies:
            return self._replies[spelling]
        if name in self.assessment["facts"]:
            raise Unknown(f"the fact {name} was fetched with another call or other values")
        raise Unknown(f"the fact {name} was never stored")

    def each(self, need: NeedEach) -> list[Any]:
        return [self.fact(NeedFact(need.name, call)) for call in need.calls]

    def cap_used(self, use: CapUse) -> int:
        return self.caps.used(use, self._recorded.get(use.cap))

    def _refused_as_sent(self, policy: Policy) -> bool:
        """200.0 is refused as an integer, and then stored as 200."""
        assert self.old
        if screen(self.identity, self.action, self.old) or screen(self.identity, self.action, policy):
            return False
        if self.old.tools[self.stored.tool].schema != policy.tools[self.stored.tool].schema:
            raise Unknown("its numbers were not stored as they were written")
        return True

    def _asked_by_the_gate(self, after: Decision) -> bool:
        """Its policy would have decided the same. An earlier request, and not the policy, added a seat."""
        causes = self.assessment.keys() & {"earlier", "resembles", "lineage", "after_decline"}
        if not (self.old and self.before.approvers and causes):
            return False
        as_it_was = Facts(self.assessment["facts"], self.assessment["caps_used"])
        return Decision.of(self._decide(self.old, as_it_was)) == after
