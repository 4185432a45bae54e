from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self
from uuid import UUID

import orjson
from django.utils.functional import cached_property

from accounts import directory
from accounts.models import Agent
from approvals.conversations.transcript import Said, Transcript
from approvals.core.records import ProposalRecord, TranscriptMark
from approvals.models import Request
from audit.canonical import canonical
from common import spelling
from policy.decision.injection import injection_score


@dataclass(frozen=True)
class Proposal:
    """What an agent asks for. Only the tool, arguments, rationale and confidence come from its model."""

    agent: Agent
    tool: str
    arguments: dict[str, Any]
    subject: str
    task_id: str | None = None
    trace_id: str | None = None
    undo_of: UUID | None = None
    after: UUID | None = None
    requested_by: str | None = None
    rationale: str | None = None
    model_confidence: float | None = None
    context: list[dict[str, Any]] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    signals: dict[str, float] = field(default_factory=dict)
    repeat_of: str | None = None
    traceparent: str | None = None
    coauthors: list[str] = field(default_factory=list)
    conversation: Sequence[Said] = ()  # as it was sent, which may repeat what its task has already
    transcript: TranscriptMark | None = None  # set once that has been put with the rest
    disagreements: dict[str, str] = field(default_factory=dict)  # found by the gate, as are `wishes`
    wishes: Sequence[str] = ()
    idempotency_key: str | None = None  # for the provider. A successor inherits it, as its predecessor was never sent

    @classmethod
    def of(cls, request: Request) -> Self:
        return cls(
            directory.agents(request.as_of)[request.agent_id],
            request.tool,
            request.action["arguments"],
            request.subject,
            request.task_id,
            request.trace_id,
            request.undo_of_id,
            request.after_id,
            **request.proposal,
            idempotency_key=request.action["idempotency_key"],
        )

    @cached_property
    def arguments_text(self) -> str:
        return canonical(self.arguments)

    @cached_property
    def fingerprint(self) -> UUID:
        # NUL can be in none of the three, so the parts cannot run into each other.
        return spelling.short_digest(f"{self.subject}\0{self.tool}\0{self.arguments_text}")

    @cached_property
    def likeness(self) -> UUID:
        return spelling.likeness(self.subject, self.tool, orjson.loads(self.arguments_text))

    @cached_property
    def all_signals(self) -> dict[str, float]:
        """The runtime's scores, and the gate's own, which the runtime can raise but not lower."""
        own = injection_score(_strings([self.rationale, self.context, self.arguments]))
        return self.signals | {"injection": max(own, self.signals.get("injection", 0.0))}

    def transcript_for(self, request_id: UUID) -> Transcript | None:
        """What its task has so far, continued by the conversation that it brought, if it brought one."""
        if not self.conversation:
            return None
        if self.task_id:
            return Transcript.of_task(self.agent.pk, self.subject, self.task_id).continued_by(self.conversation)
        return Transcript(request_id, self.agent.pk, self.subject, None).continued_by(self.conversation)

    def record(self) -> ProposalRecord:
        record = ProposalRecord(
            requested_by=self.requested_by,
            rationale=self.rationale,
            model_confidence=self.model_confidence,
            context=self.context,
            attributes=self.attributes,
            signals=self.all_signals,
            repeat_of=self.repeat_of,
            traceparent=self.traceparent,
            coauthors=self.coauthors,
        )
        if self.transcript:
            record["transcript"] = self.transcript
        if self.disagreements:
            record["disagreements"] = self.disagreements
        if self.wishes:
            record["wishes"] = list(self.wishes)
        return record


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
