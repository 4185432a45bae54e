"""The JSON documents that a request keeps. They are stored as text, because `jsonb` rewrites numbers."""

from typing import Any, NotRequired, TypedDict

from policy.datatypes import Row

FORMAT = 1


class StoredCall(TypedDict):
    connector: str
    operation: str
    values: dict[str, Any]


class Shown(TypedDict):
    summary: str
    if_approved: str
    if_rejected: str
    diff: list[Row] | dict[str, Any] | None
    bound: dict[str, Any]
    confirm: NotRequired[str]  # there exactly when the customer has a seat


class ActionRecord(TypedDict):
    """What the action hash covers. The screen and the executor both read from it."""

    format: int
    request_id: str
    agent: str
    subject: str
    tool: str
    arguments: dict[str, Any]
    run: StoredCall | None
    verify: StoredCall | None
    target: str | None
    amount: dict[str, Any] | None
    idempotency_key: str
    policy: dict[str, Any] | None
    approvers: dict[str, int] | None
    evidence: Shown | None  # None for a blocked request, and for a read that nobody reviews


class TranscriptMark(TypedDict):
    id: str  # the conversation's
    length: int  # how many of its messages came before the proposal


class ProposalRecord(TypedDict):
    """What came with the action. Of these, the policy reads only `attributes` and `signals`."""

    requested_by: str | None
    rationale: str | None
    model_confidence: float | None
    context: list[dict[str, Any]]
    attributes: dict[str, Any]
    signals: dict[str, float]
    repeat_of: str | None
    traceparent: str | None
    coauthors: list[str]  # reviewers who raised the amount, and so cannot approve it
    transcript: NotRequired[TranscriptMark]
    disagreements: NotRequired[dict[str, str]]  # with the conversation: a warning, by the signal that it raises
    wishes: NotRequired[list[str]]  # those of the tool's that the customer had voiced


def signals_of(proposal: ProposalRecord) -> dict[str, float]:
    """As the policy sees them. A successor inherits `signals`. The rest are stored apart, since it finds its own."""
    signals, found = proposal["signals"], (*proposal.get("disagreements", ()), *proposal.get("wishes", ()))
    return signals | {name: max(signals.get(name, 0.0), 1.0) for name in found}


class Source(TypedDict):
    call: str
    at: str
    calls: NotRequired[int]  # how many, for a fact with `each`
    respelt: NotRequired[bool]  # a history whose subject has requests under another spelling too


def connector_of(source: Source) -> str:
    return source["call"].partition(" ")[0]


class Reservation(TypedDict):
    cap: str
    counter: str
    day: str
    units: int
    limit: int
    currency: str | None
    # These three are for a cap that is not daily. Times are whole seconds of Unix time.
    at: NotRequired[int]
    since: NotRequired[int]  # where its window began
    window: NotRequired[str]  # in words


class Lineage(TypedDict):
    cause: str  # a `supersede.Cause`
    by: str
    unstable: int  # successors made from changed facts, up to this one
    offered: bool
    first: str  # the fingerprint of what was first proposed


class AssessmentRecord(TypedDict):
    """How the gate reached its verdict. Only `reason` is for the agent."""

    reason: str | None
    error: str | None
    why: str | None  # why it needs a person
    cite: str | None
    checks: list[dict[str, Any]]  # as `policy.datatypes.CheckResult`
    facts: dict[str, Any]
    findings: dict[str, str | list[Row]]
    sources: dict[str, Source]
    caps: list[Reservation]
    caps_used: dict[str, int]  # before this action
    approved_writes: int | None
    escalate_to: list[str] | str | None  # read it as `Request.escalation_chain`
    escalated_seats: list[str]  # those that `escalate_to` can fill: its own rule's, and none that were added to them
    staff_seconds: NotRequired[list[float]]  # from when staff are asked to the reminder, each escalation and expiry
    covered_seconds: NotRequired[float]  # its `covered_ttl`
    follow_up: NotRequired[str]  # the role that is handed it if it expires
    tell: str | None
    sample: float
    earlier: NotRequired[str]  # the request that this repeats, or whose rejection sends it to a person
    earlier_is_own: NotRequired[bool]
    is_retry: NotRequired[bool]  # what the earlier one did still holds
    resembles: NotRequired[str]  # the request of which this may be a respelling
    in_the_way: NotRequired[str]  # an action on its target that is in doubt, and so sends it to a person
    after_decline: NotRequired[bool]  # the customer is asked because they have just declined one like it
    lineage: NotRequired[Lineage]


class ExecutionRecord(TypedDict, total=False):
    """What was sent and what was read. Only `refusal` is for the agent."""

    awaits_step: bool  # its turn has not come
    fell_with: str  # the step before it, which did not succeed
    before: Any  # the read-back, just before the first attempt
    attempts: int
    first_sent_at: str
    never_left: bool  # every attempt so far provably stayed on this machine
    accepted: bool  # an attempt got a 2xx, or the agent reported success
    unfinished: str  # why it is not done yet, if the other side said so, as with a 202
    declined: bool  # an attempt was refused
    refused: bool  # the only attempt that left was refused, and no read has shown it
    refusal: str | None  # the policy's words for why, which the agent is told
    seen: bool  # the system of record has shown something of it
    told: str | None  # the outcome that it had been settled with, before it was in doubt again
    overturned: bool  # it was recorded as failed, and then a read said otherwise
    restored: bool  # it was open in a backup, so it may have run since
    reply: Any
    read: Any  # the latest read-back
    finding: str
    error: str | None
    checks: int  # tries in a row that settled nothing; sets the back-off
    claim_digest: str
    reported: str
    recorded_by: str
    note: str


class RejectionRecord(TypedDict):
    reason_code: str
    message: str | None
