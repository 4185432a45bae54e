"""A request as one line of a list."""

from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any, Self
from uuid import UUID

from django.db.models import Case, Q, When

from accounts import directory
from accounts.models import Person
from accounts.names import folded
from approvals.access import roles_of, sees_everything
from approvals.models import Request, Term
from approvals.models.request import LONGEST_TERM
from approvals.states import OPEN, State
from audit.epoch import Epoch
from common.money import exponents, format_money
from policy.versions import compiled

DUE_SOON = timedelta(minutes=10)
MOST_RELATED = 6
RECENT = 100  # of a subject's or a target's requests, reads included


def money_in_policy(minor: int | None, currency: str | None, policy_version_id: int | None) -> str:
    """Written as the policy's own sentences write it."""
    if minor is None or currency is None or currency not in exponents() or policy_version_id is None:
        return ""
    return format_money(minor, currency, compiled(policy_version_id).locale)


@dataclass(slots=True)
class Row:
    epoch: Epoch
    id: UUID
    summary: str
    state: str
    outcome: str | None
    subject: str
    target: str | None
    tool: str
    agent_id: int
    effect: str | None
    policy_version_id: int | None
    rule: int | None
    amount_minor: int | None
    currency: str | None
    created_at: datetime
    expires_at: datetime | None
    escalated: bool
    question: str | None
    roles: list[str]
    open_roles: list[str]

    @classmethod
    def of(cls, values: tuple[Any, ...], epoch: Epoch) -> Self:
        return cls(epoch, *values)

    @property
    def agent(self) -> str:
        return str(directory.agents(self.epoch).get(self.agent_id, ""))

    @property
    def amount(self) -> str:
        return money_in_policy(self.amount_minor, self.currency, self.policy_version_id)

    @property
    def is_waiting(self) -> bool:
        return self.state == State.WAITING_FOR_APPROVAL

    @property
    def is_due_soon(self) -> bool:
        return self.is_waiting and self.expires_at is not None and self.expires_at - self.epoch.now < DUE_SOON


COLUMNS = [field.name for field in fields(Row)][1:]


def related(request: Request, person: Person) -> list[tuple[Row, bool]]:
    """Other writes on its target or for its subject, open ones first, each with whether they may open it."""
    same, recent = Q(subject=request.subject), _latest_mentioning(request.subject)
    if request.target:
        same, recent = same | Q(target=request.target), recent.union(_latest_mentioning(request.target), all=True)
    others = Request.objects.filter(same, id__in=recent, canary=False, risk_tier__gt=0).exclude(id=request.id)
    found = others.order_by(Case(When(state__in=sorted(OPEN), then=0), default=1), "-id").values_list(*COLUMNS)
    rows = [Row.of(values, request.epoch) for values in found[:MOST_RELATED]]
    roles = set(roles_of(person, request.epoch))
    return [(row, sees_everything(person) or not roles.isdisjoint(row.roles)) for row in rows]


def _latest_mentioning(text: str) -> Any:
    term = folded(text[:LONGEST_TERM])[:LONGEST_TERM]
    return Term.objects.filter(term=term).order_by("-request_id").values("request_id")[:RECENT]
