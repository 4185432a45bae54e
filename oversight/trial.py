"""Trying a proposal on facts that somebody typed. Nothing is fetched, stored or run, so it shows them no record."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from approvals.core.ids import new_id
from approvals.proposing.case import action_of, identity_of
from approvals.proposing.proposal import Proposal
from audit.as_of import AsOf
from policy.authoring.explain import explain_check, explain_rule
from policy.datatypes import Code, Evidence, Facts, Verdict
from policy.decision.dry_run import as_shown, dry_run
from policy.files.spec import Policy


class Step(NamedTuple):
    sentence: str
    result: str
    decides: bool = False


@dataclass(frozen=True)
class Tried:
    verdict: Verdict
    evidence: Evidence | None
    steps: list[Step]
    lacks_a_fact: bool


def try_out(proposal: Proposal, facts: Facts, policy: Policy, as_of: AsOf, now: datetime) -> Tried:
    identity, action = identity_of(proposal, as_of), action_of(new_id(now), proposal.tool, proposal.arguments)
    decided = dry_run(identity, action, facts, policy, now)
    verdict, evidence = as_shown(decided, identity, action, facts, policy, now)
    lacks_a_fact = verdict.code == Code.FACTS_UNAVAILABLE and verdict.error is not None
    steps = [] if lacks_a_fact else _steps(verdict, policy, proposal.tool, identity.signals)
    return Tried(verdict, evidence, steps, lacks_a_fact)


def _steps(verdict: Verdict, policy: Policy, name: str, signals: Mapping[str, float]) -> list[Step]:
    tool, steps, results = policy.tools[name], [], iter(verdict.checks)
    for check in tool.definition.checks:
        sentence = explain_check(check, tool, policy)
        if not check.applies(signals):
            steps.append(Step(sentence, "Passed over"))
        elif not (result := next(results, None)):
            steps.append(Step(sentence, "Not reached"))
        elif result.passed:
            steps.append(Step(sentence, "Passed"))
        else:
            steps.append(Step(sentence, "Failed" if result.blocking else "Flagged", decides=result.blocking))
    if verdict.code and verdict.caps:
        steps.append(Step(f"The cap {verdict.caps[0].cap} has no room for it.", "Full", decides=True))
    none_matched = verdict.code == Code.POLICY_DENIED and not any(step.decides for step in steps)
    decided_by = verdict.rule or (len(tool.definition.rules) + 1 if none_matched else 0)
    for number, rule in enumerate(tool.definition.rules, 1):
        fate = "Matched" if number == decided_by else "Passed over" if number < decided_by else "Not reached"
        overruled = verdict.ask is not None and rule.then == "allow"  # by probation, or a team's limit
        steps.append(Step(explain_rule(rule, number, tool, policy), fate, number == decided_by and not overruled))
    if verdict.ask and not any(step.decides for step in steps):
        steps.append(Step(f"{verdict.ask.reason}.", "Matched", decides=True))
    if none_matched and not verdict.rule:
        steps.append(Step("Anything else is denied.", "Matched", decides=True))
    return steps
