"""Putting one proposal to the policy: its facts and caps come from the live systems."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from uuid import UUID

import orjson

from accounts.models import ADMIN
from approvals.conversations.disagreements import disagreements
from approvals.conversations.transcript import Transcript
from approvals.conversations.wishes import voiced
from approvals.core import calls, caps
from approvals.core.history import Reading, facts_of, without_payloads
from approvals.core.records import (
    FORMAT,
    ActionRecord,
    ExecutionRecord,
    Reservation,
    Shown,
    Source,
    TranscriptMark,
    signals_of,
)
from approvals.core.states import IN_FLIGHT, TOOK_EFFECT, in_sql
from approvals.core.store import policy_of
from approvals.models import Request, TeamLimit
from approvals.proposing import gate_facts
from approvals.proposing.memory import Memory, no_looser
from approvals.proposing.proposal import Proposal
from audit.as_of import AsOf, per_epoch
from audit.canonical import canonical
from common import sql, tracing
from connectors.base import Unavailable, Unsendable
from policy.datatypes import (
    Action,
    Ask,
    Call,
    CapUse,
    Code,
    Evidence,
    ExpressionError,
    Facts,
    Identity,
    Kind,
    NeedEach,
    NeedFact,
    Tightening,
    Verdict,
    staff_among,
)
from policy.decision.authorize import screen, with_seats, with_subject
from policy.decision.evidence import describe
from policy.decision.injection import injection_score
from policy.decision.lookups import decide
from policy.decision.outcome import Afterwards
from policy.files.format.calls import HISTORY
from policy.files.spec import Policy, Tool
from policy.language.failures import without_data
from policy.versions import active_policies

log = logging.getLogger(__name__)

NOT_ALLOWED = Verdict(Kind.DENY, Code.TOOL_NOT_ALLOWED, "This agent may not use this tool.")

_APPROVED_WRITES = f"""
SELECT count(*) FROM (SELECT FROM approvals_request WHERE probation = $1 AND risk_tier = 2
                      AND state IN {in_sql(IN_FLIGHT | TOOK_EFFECT)} LIMIT $2) AS enough
"""


class Case:
    """A proposal under the policy that is active in `as_of`. `verdict` is set by `screen`, `decide` or `block`."""

    verdict: Verdict

    def __init__(self, proposal: Proposal, as_of: AsOf, request_id: UUID, *, made_at: datetime | None = None) -> None:
        self._is_stored = made_at is not None  # What was found in its conversation then stays as it was.
        if (proposal.disagreements or proposal.wishes) and not self._is_stored:
            proposal = replace(proposal, disagreements={}, wishes=())
        self.active = active_policies(as_of).get(proposal.tool)
        # The gate leaves an omitted argument out of its call. An agent's own tool gets the null, so there it is shown.
        if self.active and not (tool := self.active.policy.tools[proposal.tool]).run_by_agent:
            arguments = tool.given(proposal.arguments)
            proposal = proposal if arguments is proposal.arguments else replace(proposal, arguments=arguments)
        self.proposal, self.as_of, self.request_id = proposal, as_of, request_id
        self.made_at = made_at or as_of.now
        self.identity = identity_of(proposal, as_of)
        # From here on the policy sees the arguments as they will be stored, so it sees the same ones at execution.
        self.action = action_of(
            request_id, proposal.tool, orjson.loads(proposal.arguments_text), proposal.idempotency_key
        )
        self.transcript: Transcript | None = None  # for a new proposal, once it has been read
        self.facts = Facts()
        self.sources: dict[str, Source] = {}
        self.memory = Memory(proposal.subject, as_of)
        self.evidence: Evidence | None = None
        self.on_probation = False
        self._own: Sequence[Reservation] = ()

    @property
    def policy(self) -> Policy:
        assert self.active
        return self.active.policy

    @property
    def tool(self) -> Tool:
        return self.policy.tools[self.proposal.tool]

    @property
    def passes(self) -> bool:
        return self.verdict.kind in (Kind.ALLOW, Kind.REQUIRE_APPROVAL)

    @property
    def is_write(self) -> bool:
        return self.active is None or self.tool.effect != "read"

    def hear(self, transcript: Transcript) -> None:
        """Take the conversation so far as what came before the proposal."""
        self.transcript = transcript
        if transcript.length:
            # An undo is a person's doing. The words that misled the agent must not stand in its way.
            texts = dict.fromkeys([*(said.text for said in transcript.recent), *transcript.customers_texts()])
            score, signals = 0.0 if self.proposal.undo_of else injection_score(texts), self.proposal.signals
            self.proposal = replace(
                self.proposal,
                signals=signals | {"injection": max(score, signals.get("injection", 0.0))},
                transcript=TranscriptMark(id=str(transcript.id), length=transcript.length),
            )
            self.identity = identity_of(self.proposal, self.as_of)

    @property
    def history_read(self) -> list[Reading]:
        """What its commit must check. What is blocked, or only reads, can do no harm by missing a neighbour."""
        return self.memory.readings if self.passes and self.is_write else []

    @property
    def facts_to_store(self) -> dict[str, object]:
        histories = (name for name, source in self.sources.items() if source["call"] == HISTORY)
        return self.facts.values | {name: without_payloads(self.facts.values[name]) for name in histories}

    def screen(self) -> bool:
        """The allow-list and the schema, on the arguments exactly as they were sent."""
        as_sent = replace(self.action, arguments=self.proposal.arguments)
        refusal = screen(self.identity, as_sent, self.policy) if self.active else NOT_ALLOWED
        if refusal:
            self.verdict = refusal
        return refusal is None

    def block(self, code: Code, reason: str | None, error: str | None = None) -> None:
        so_far = getattr(self, "verdict", Verdict(Kind.DENY))
        self.verdict = Verdict(
            Kind.DENY, code, reason, error, checks=so_far.checks, amount=so_far.amount, target=so_far.target
        )
        self._log_any_error()

    def unavailable(self, error: Unavailable) -> None:
        if isinstance(error, Unsendable):
            self.block(Code.CANNOT_SEND, f"The call cannot be sent as it is. {error}")
        else:
            self.block(Code.FACTS_UNAVAILABLE, "The facts could not be fetched. Try again later.", str(error))

    def decide(self, *, own: Sequence[Reservation] = ()) -> None:
        """`own` is what this action has reserved already, which must not count against it. Raises `Unavailable`."""
        self._own = own
        if self.tool.wishes and not self._is_stored and (talk := self._talk):
            self.proposal = replace(self.proposal, wishes=list(voiced(self.tool.wishes, talk.customers_texts())))
            self.identity = identity_of(self.proposal, self.as_of)
        try:
            self.verdict = decide(self.identity, self.action, self.facts, self.policy, self.as_of.now, self)
            # They rest on the amount and the facts. As they can only tighten, they need not be known to deny it.
            if self.passes and self.is_write and not self._is_stored and (found := self._disagreements()):
                self.proposal = replace(self.proposal, disagreements=found)
                self.identity = identity_of(self.proposal, self.as_of)
                self.verdict = decide(self.identity, self.action, self.facts, self.policy, self.as_of.now, self)
            if self.passes and self.memory.of_any_spelling:
                self._heed_other_spellings()
        except ExpressionError as error:  # a history that cannot be given whole
            self.verdict = Verdict(Kind.DENY, Code.POLICY_ERROR, error=str(error))
        self._log_any_error()
        if self.passes and (self.is_write or self.verdict.ask or self.tool.connector):
            self._describe()

    def fact(self, need: NeedFact) -> object:
        is_history = self.tool.definition.facts[need.name].is_history
        with tracing.span("fact", self.proposal.traceparent) as note:
            note(request_id=self.request_id, fact=need.name, connector=need.call.connector)
            value = self.memory.recall(need) if is_history else self.read(need.call)
        self.sources[need.name] = self._source(need.call)
        return value

    def each(self, need: NeedEach) -> list[object]:
        first, distinct = need.calls[0], {call.spelling: call for call in need.calls}
        with tracing.span("fact", self.proposal.traceparent) as note:
            note(request_id=self.request_id, fact=need.name, connector=first.connector, calls=len(distinct))
            if first.connector == gate_facts.NAME or calls.is_local(first.connector):  # on this thread's connection
                replies = [self.read(call) for call in distinct.values()]
            else:
                replies = calls.read_side_by_side(list(distinct.values()), self.proposal.traceparent)
        self.sources[need.name] = self._source(first) | {"calls": len(distinct)}
        reply_to = dict(zip(distinct, replies, strict=True))
        return [reply_to[call.spelling] for call in need.calls]

    def cap_used(self, use: CapUse) -> int:
        return caps.used_by_others(use, self._own)

    def approved_writes(self, enough: int) -> int:
        count: int = sql.value(_APPROVED_WRITES, self.tool.digest, enough)
        self.on_probation = count < enough
        return count

    def read(self, call: Call) -> object:
        return read_fact(call, self.proposal, self.as_of)

    def require(self, staff: dict[str, int], reason: str) -> None:
        """Send an action that the policy would let run without staff to them. The customer keeps any seat."""
        if self.passes and not self.verdict.asks_staff_anyway:
            if self.tool.asks_subject(staff):  # A role of that name, from before the tool had `confirm`.
                staff = staff_among(staff, has_customer=True) or {ADMIN: 1}
            self.verdict = replace(self.verdict, tell=None, sample=0.0, staff_by_signal=False)
            self._ask(with_seats(self.verdict.ask, staff, reason, self.tool.ttl).also_because(reason))

    def require_subject(self, reason: str) -> None:
        """Ask the customer as well as whoever is asked already. Only for a tool that has `confirm`."""
        if self.passes:
            self._ask(with_subject(self.verdict.ask, reason, self.tool.ttl))

    def afterwards(self) -> Afterwards:
        return Afterwards(self.identity, self.action, self.facts, self.policy, self.made_at)

    def action_text(self, approvers: dict[str, int] | None) -> str:
        evidence, amount = self.evidence if self.passes else None, self.verdict.amount
        return canonical(
            ActionRecord(
                format=FORMAT,
                request_id=self.action.request_id,
                agent=self.identity.agent,
                subject=self.identity.subject,
                tool=self.action.tool,
                arguments=self.action.arguments,
                run=calls.stored(evidence.run) if evidence else None,
                verify=calls.stored(evidence.verify) if evidence else None,
                target=self.verdict.target,
                amount={"minor": amount.minor, "currency": amount.currency} if amount else None,
                idempotency_key=self.action.idempotency_key,
                policy={"name": self.policy.name, "version": self.policy.version} if self.active else None,
                approvers=approvers,
                evidence=_shown(evidence, self.tool.asks_subject(approvers or {})) if evidence else None,
            )
        )

    def _ask(self, ask: Ask) -> None:
        self.verdict = replace(self.verdict, kind=Kind.REQUIRE_APPROVAL, ask=ask)
        if self.evidence is None:
            self._describe()

    def _heed_other_spellings(self) -> None:
        """Decide again as if they were this customer's, and keep only what makes the verdict stricter."""
        sources, wider = dict(self.sources), self.memory.of_any_spelling
        while True:  # The second decision can reach a history that the first did not need.
            known = dict(wider)
            facts = replace(self.facts, values=self.facts.values | wider)
            other = decide(self.identity, self.action, facts, self.policy, self.as_of.now, self)
            if wider.keys() == known.keys():
                break
        self.verdict, self.sources = no_looser(self.verdict, other), sources
        for name in wider.keys() & sources.keys():
            sources[name]["respelt"] = True

    @cached_property
    def _talk(self) -> Transcript | None:
        """What was said before the proposal. None of it bears on an undo."""
        proposal = self.proposal
        if proposal.undo_of or not (mark := proposal.transcript):
            return None
        transcript = Transcript(UUID(mark["id"]), proposal.agent.pk, proposal.subject, proposal.task_id)
        return self.transcript or transcript.read(up_to=mark["length"])

    def _disagreements(self) -> dict[str, str]:
        if not (talk := self._talk):
            return {}
        return disagreements(
            talk.recent,
            subject=self.proposal.subject,
            arguments={name: value for name, value in self.action.arguments.items() if name not in self.tool.redact},
            facts=self.facts.values,
            amount=self.verdict.amount,
            locale=self.policy.locale,
        )

    def _log_any_error(self) -> None:
        if self.verdict.code == Code.POLICY_ERROR:
            where = f"{self.policy.name} version {self.policy.version} failed on {self.tool.name}"
            log.error("The policy %s, request %s: %s", where, self.request_id, without_data(self.verdict.error))

    def _source(self, call: Call) -> Source:
        return Source(call=f"{call.connector} {call.operation}", at=self.as_of.now.isoformat())

    def _describe(self) -> None:
        # As of the proposal, so that text which mentions `now` does not count as a changed fact.
        try:
            self.evidence = describe(self.identity, self.action, self.facts, self.policy, self.made_at)
            calls.vet(self.evidence.run, write=self.is_write)
            if self.evidence.verify and not self.tool.is_found_by_reply:
                calls.vet(self.evidence.verify, write=False)
        except ExpressionError as error:
            self.block(Code.POLICY_ERROR, None, str(error))
        except Unsendable as error:
            self.unavailable(error)


def read_fact(call: Call, proposal: Proposal, as_of: AsOf) -> object:
    if call.connector == gate_facts.NAME:
        return gate_facts.read(call, proposal, as_of)
    return calls.read(call, proposal.traceparent)


def identity_of(proposal: Proposal, as_of: AsOf) -> Identity:
    agent = proposal.agent
    return Identity(
        agent.name,
        tuple(agent.roles),
        proposal.subject,
        proposal.attributes,
        signals_of(proposal.record()),
        tightenings=_tightenings(as_of, agent.team) if agent.team else (),
        undoing=proposal.undo_of is not None,
    )


def action_of(request_id: UUID, tool: str, arguments: dict[str, object], key: str | None = None) -> Action:
    return Action(tool, arguments, request_id=str(request_id), idempotency_key=key or f"sk-{request_id}")


def afterwards(
    request: Request, execution: ExecutionRecord | None = None, *, with_facts: bool = True, under: UUID | None = None
) -> Afterwards:
    """The policy's view of a stored request, for what comes after its verdict. `under` is another id to give it."""
    proposal = request.proposal
    identity = Identity(request.action["agent"], (), request.subject, proposal["attributes"], signals_of(proposal))
    key = None if under else request.action["idempotency_key"]
    action = action_of(under or request.id, request.tool, request.action["arguments"], key)
    execution = request.execution if execution is None else execution
    reply = None if execution.get("refused") else execution.get("reply")
    facts = Facts(facts_of(request.assessment) if with_facts else {})
    return Afterwards(identity, action, facts, policy_of(request), request.created_at, reply)


def _shown(evidence: Evidence, to_subject: bool) -> Shown:
    shown = Shown(
        summary=evidence.summary,
        if_approved=evidence.if_approved,
        if_rejected=evidence.if_rejected,
        diff=evidence.diff,
        bound=evidence.bound,
    )
    if to_subject:
        assert evidence.confirm is not None
        shown["confirm"] = evidence.confirm
    return shown


@per_epoch
def _tightenings(as_of: AsOf, team: str) -> tuple[Tightening, ...]:
    return tuple(
        Tightening(team, limit.tool, limit.approver, limit.ask_over, limit.daily_amount, limit.daily_count)
        for limit in TeamLimit.objects.filter(team=team)
    )
