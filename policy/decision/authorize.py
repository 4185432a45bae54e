"""The decision. It is pure: whatever it lacks, it names for the caller to fetch."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import reduce
from typing import Any

import orjson

from policy.datatypes import (
    SUBJECT,
    WISH_NOT_MET,
    Action,
    Amount,
    Ask,
    CapUse,
    CheckResult,
    Code,
    ExpressionError,
    Facts,
    Identity,
    Kind,
    Need,
    NeedProbation,
    Priority,
    Verdict,
)
from policy.decision.caps import cap_use, has_room, team_uses
from policy.decision.scope import Missing, Scope
from policy.files.format.rules import Check, Rule
from policy.files.spec import Policy

_NOT_ALLOWED = Verdict(Kind.DENY, Code.TOOL_NOT_ALLOWED, "This agent may not use this tool.")
_DENIED = "The policy does not allow this."
_BROKEN = "The policy could not be applied to this request, so it was denied."


def screen(identity: Identity, action: Action, policy: Policy) -> Verdict | None:
    """A denial that needs no facts: the allow-list, then the schema."""
    tool = policy.tools.get(action.tool)
    if not tool or not (identity.undoing or any(tool.name in policy.agents.get(role, ()) for role in identity.roles)):
        return _NOT_ALLOWED
    if complaint := tool.arguments.complaint(tool.given(action.arguments)) or _unreadable(action.arguments):
        return Verdict(Kind.DENY, Code.SCHEMA_INVALID, complaint)
    return None


def authorize_action(identity: Identity, action: Action, facts: Facts, policy: Policy, now: datetime) -> Verdict | Need:
    if refused := screen(identity, action, policy):
        return refused
    decision = _Decision(Scope(identity, action, facts, policy, now))
    try:
        return decision.decide()
    except Missing as missing:
        return missing.need
    except ExpressionError as error:
        return decision.block(Code.POLICY_ERROR, _BROKEN, error=str(error))


def with_seats(ask: Ask | None, approvers: dict[str, int], reason: str, ttl: timedelta) -> Ask:
    """Asks for these members of staff too."""
    return _joined(ask, Ask(dict(approvers), reason, ttl, ttl / 3, ttl / 2))


def with_subject(ask: Ask | None, reason: str, ttl: timedelta) -> Ask:
    """Asks the customer too."""
    return _joined(ask, Ask({SUBJECT: 1}, reason, ttl, ttl / 3, ttl / 2, confirm_ttl=ttl))


def _with_rule(ask: Ask | None, more: Ask) -> Ask:
    """Staff read a later rule's reason even if it adds no seat, or a signal could hide it from them."""
    joined = _joined(ask, more)
    return joined.also_because(more.reason) if more.staff else joined


def _joined(ask: Ask | None, more: Ask) -> Ask:
    """A seat that is already there is not doubled. Staff's times are those of the first that asks staff."""
    if ask is None:
        return more
    merged = ask.approvers | {role: max(seats, ask.approvers.get(role, 0)) for role, seats in more.approvers.items()}
    priority = max(ask.priority, more.priority)
    if merged == ask.approvers:
        return replace(ask, priority=priority)
    reason, confirm_ttl = f"{ask.reason}; {more.reason}", ask.confirm_ttl or more.confirm_ttl
    timed = ask if ask.staff else more
    return replace(timed, approvers=merged, reason=reason, confirm_ttl=confirm_ttl, priority=priority)


def _unreadable(arguments: dict[str, Any]) -> str | None:
    """CEL stops reading a string at a NUL, and so would judge less than what runs."""
    try:
        text = orjson.dumps(arguments)
    except orjson.JSONEncodeError:
        return "The arguments are not plain JSON."
    return "Text cannot hold a NUL character." if b"\\u0000" in text.replace(b"\\\\", b"") else None


class _Decision:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.checks: list[CheckResult] = []
        self.amount: Amount | None = None
        self.target: str | None = None

    def decide(self) -> Verdict:
        if denial := self.run_checks():
            return denial
        scope, tool = self.scope, self.scope.definition
        for name in tool.facts:
            scope.require(name)
        self.amount, self.target = scope.amount(), scope.target()

        uses = self.uses(tool.caps)
        for use in uses:
            if not has_room(scope, use):
                return self.full(use, scope.policy.caps[use.cap].deny)

        matches = self.matching_rules()
        if not matches or (matches[-1][1].then == "deny"):
            return self.deny_by(*matches[-1]) if matches else self.block(Code.POLICY_DENIED, _DENIED)
        number, rule = next((each for each in matches if scope.tool.staff_of(each[1])), matches[0])
        ask = reduce(_with_rule, (self.ask_by(matched) for _, matched in matches if matched.then == "ask"), None)
        asking = {number for number, matched in matches if scope.tool.staff_of(matched)}
        alone = [] if scope.tool.staff_of(rule) else [matched for _, matched in matches]
        uses += self.uses(tuple(name for _, matched in matches for name in matched.within if name not in tool.caps))

        # Probation and teams come last and only add, so that neither can change which rule matches.
        for team in scope.identity.tightenings:
            if team.tool == scope.tool.name:
                for use in team_uses(scope, team, self.amount):
                    if not has_room(scope, use):
                        return self.full(use, Code.DAILY_CAP)
                    uses.append(use)
        ask = self.on_probation(ask)
        for role, reason in self.team_seats(asking=bool(ask and ask.staff)):
            if role is None or scope.tool.asks_subject({role: 1}):  # The customer fills no team's seat.
                return self.block(Code.POLICY_DENIED, _DENIED)
            ask = with_seats(ask, {role: 1}, reason, scope.tool.team_ttl)

        return Verdict(
            Kind.REQUIRE_APPROVAL if ask else Kind.ALLOW,
            checks=tuple(self.checks),
            rule=number,
            cite=rule.cite,
            ask=ask,
            tell=next((each.tell for each in reversed(alone) if each.tell), None),
            sample=0.0 if ask and ask.staff else max(each.sample for each in alone),
            caps=tuple(uses),
            amount=self.amount,
            target=self.target,
            staff_by_signal=bool(asking) and asking <= scope.tool.signal_rules,
        )

    def run_checks(self) -> Verdict | None:
        for check in self.scope.definition.checks:
            if check.applies(self.scope.identity.signals) and not (result := self.try_check(check)).passed:
                if result.blocking:
                    return self.block(result.code, result.reason, Kind.NEEDS_INFO if check.needs_info else Kind.DENY)
                if check.wish:
                    self.scope = self.scope.with_signal(WISH_NOT_MET)
        return None

    def try_check(self, check: Check) -> CheckResult:
        if self.scope.holds(check.must):
            self.checks.append(check.passed)
            return check.passed
        # Noted before its reason is worked out, so that a bypass attempt is logged even if that fails.
        code = check.deny or check.needs_info or check.flag
        reason = f"The check “{check.name}” did not pass."
        self.checks.append(replace(check.passed, passed=False, code=code, reason=reason, suspicious=check.suspicious))
        if check.reason:
            self.checks[-1] = replace(self.checks[-1], reason=self.scope.text(check.reason))
        return self.checks[-1]

    def matching_rules(self) -> list[tuple[int, Rule]]:
        """The first that matches. Text can move a signal, so an `ask` that rests on one cannot stand in for a
        stricter rule below it: the search goes on, and what it finds applies as well. Only staff take
        the place of an `allow` below, and so of its caps."""
        scope, matches = self.scope, list[tuple[int, Rule]]()
        for number, rule in enumerate(scope.definition.rules, 1):
            if rule.when and not scope.holds(rule.when):
                continue
            if rule.within and not all(has_room(scope, use) for use in self.uses(rule.within)):
                continue
            if rule.then == "allow" and any(scope.tool.staff_of(above) for _, above in matches):
                return matches
            matches.append((number, rule))
            if rule.then != "ask" or number not in scope.tool.signal_rules:
                return matches
        return []

    def uses(self, caps: tuple[str, ...]) -> list[CapUse]:
        return [cap_use(self.scope, name, self.amount, self.target) for name in dict.fromkeys(caps)]

    def ask_by(self, rule: Rule) -> Ask:
        ttl = rule.ttl or self.scope.definition.ttl
        reason = self.scope.text(rule.reason) if rule.reason else "The policy asks a person about this"
        return Ask(
            dict(rule.approvers),
            reason,
            ttl,
            rule.remind_after or (rule.covered_ttl or ttl) / 3,
            rule.escalation_step(ttl),
            rule.escalate_to,
            ttl if self.scope.tool.asks_subject(rule.approvers) else None,
            rule.covered_ttl,
            Priority[rule.priority.upper()],
            rule.follow_up,
        )

    def on_probation(self, ask: Ask | None) -> Ask | None:
        tool, approved = self.scope.tool, self.scope.facts.approved_writes
        if not tool.probation:
            return ask
        enough = tool.definition.probation
        if approved is None:
            raise Missing(NeedProbation(enough))
        if approved >= enough:
            return ask
        return with_seats(
            ask, tool.probation, f"The tool is new or changed, and on probation for {enough} writes", tool.ttl
        )

    def team_seats(self, *, asking: bool) -> list[tuple[str | None, str]]:
        """(role, why) for each team. One with a threshold and nobody to ask has no role."""
        teams = [team for team in self.scope.identity.tightenings if team.tool == self.scope.tool.name]
        if not teams:
            return []
        amount = self.amount
        over = [
            team
            for team in teams
            if team.ask_over is not None and (not amount or amount.minor > team.ask_over.get(amount.currency, -1))
        ]
        seats = [(team.approver, f"Over the limit that the team {team.team} has set") for team in over]
        if asking or over:
            seats += [(team.approver, f"The team {team.team} adds an approver") for team in teams if team.approver]
        return seats

    def deny_by(self, number: int, rule: Rule) -> Verdict:
        reason = self.scope.text(rule.reason) if rule.reason else _DENIED
        return self.block(rule.code or Code.POLICY_DENIED, reason, rule=number, cite=rule.cite)

    def full(self, use: CapUse, code: str) -> Verdict:
        return self.block(code, f"This would go over a {'daily ' * (use.since is None)}limit.", caps=(use,))

    def block(self, code: str | None, reason: str | None, kind: Kind = Kind.DENY, **more: Any) -> Verdict:
        with suppress(ExpressionError):
            self.amount = self.amount or self.scope.amount()
        with suppress(ExpressionError):
            self.target = self.target or self.scope.target()
        return Verdict(kind, code, reason, checks=tuple(self.checks), amount=self.amount, target=self.target, **more)
