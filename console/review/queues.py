"""The lists of requests. Each reads about a page of index entries, however many requests are stored."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple
from uuid import UUID

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import BooleanField, Exists, F, Func, OuterRef, Q, QuerySet, Subquery

from accounts import directory
from accounts.models import Person
from accounts.people import names_of
from approvals import delegations
from approvals.access import roles_of, sees_everything, visible_to
from approvals.models import Request, Term, Vote
from approvals.models.request import Requests, as_term
from approvals.states import State
from audit.epoch import Epoch
from common import sql
from console.review.rows import COLUMNS, Row

PAGE = 25
MOST_COUNTED = 99
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)

# An index cannot order "overlaps these roles", but there are few distinct lists of roles, and it can order each.
# This steps through the index from one list to the next.
_ROLE_LISTS = """
WITH RECURSIVE lists(roles) AS (
    (SELECT r.{column} FROM approvals_request r WHERE {indexed} ORDER BY 1 LIMIT 1)
    UNION ALL
    SELECT (SELECT r.{column} FROM approvals_request r WHERE {indexed} AND r.{column} > lists.roles ORDER BY 1 LIMIT 1)
    FROM lists WHERE lists.roles IS NOT NULL
)
SELECT roles FROM lists WHERE roles IS NOT NULL
"""
_OPEN_ROLE_LISTS = _ROLE_LISTS.format(column="open_roles", indexed="state = 'WAITING_FOR_APPROVAL'")
_SEEING_ROLE_LISTS = _ROLE_LISTS.format(column="roles", indexed="r.roles > '{}'")


class Queue(StrEnum):
    MINE = "mine"
    OTHERS = "others"
    UNKNOWN = "unknown"
    HISTORY = "history"

    @property
    def by_deadline(self) -> bool:
        """Soonest first. The others are newest first."""
        return self in (Queue.MINE, Queue.OTHERS)

    @property
    def order(self) -> tuple[str, ...]:
        return ("expires_at", "id") if self.by_deadline else ("-id",)


class Place(NamedTuple):
    """Where a request stands in either order."""

    id: UUID
    expires_at: datetime | None


@dataclass(frozen=True)
class Selection:
    queue: Queue
    search: str = ""
    tool: str = ""
    agent_id: int | None = None
    state: str = ""
    start: datetime | None = None
    end: datetime | None = None
    after: Place | None = None

    @cached_property
    def request_id(self) -> UUID | None:
        """Of the request that the search names, by its id or its link. A task or a trace can have a UUID too."""
        found = _UUID.search(self.search)
        return UUID(found[0]) if found and Request.objects.filter(id=found[0]).exists() else None

    def narrow(self, requests: Requests) -> Requests:
        wanted = {"tool": self.tool, "agent_id": self.agent_id, "state": self.state}
        requests = requests.between(self.start, self.end).filter(**{k: v for k, v in wanted.items() if v})
        if self.search:
            requests = requests.filter(id=self.request_id) if self.request_id else requests.mentioning(self.search)
        if self.after and self.queue.by_deadline:
            later = Q(expires_at__gt=self.after.expires_at) | Q(id__gt=self.after.id)
            return requests.filter(later, expires_at__gte=self.after.expires_at)
        return requests.filter(id__lt=self.after.id) if self.after else requests


class Queues:
    """One person's queues, as of one moment."""

    def __init__(self, person: Person, epoch: Epoch) -> None:
        self.person, self.epoch = person, epoch
        self.roles = roles_of(person, epoch)

    def rows(self, selection: Selection, most: int = PAGE + 1) -> list[Row]:
        order = selection.queue.order
        parts = [selection.narrow(part).order_by(*order).values_list(*COLUMNS) for part in self._parts(selection.queue)]
        return [Row.of(values, self.epoch) for values in _merged(parts, order, most)]

    def count(self, queue: Queue) -> int:
        """No further than one past MOST_COUNTED."""
        order = queue.order
        parts = [part.order_by(*order).values_list("expires_at", "id") for part in self._parts(queue)]
        return _merged(parts, order, MOST_COUNTED + 1).count()

    def next_after(self, selection: Selection, place: Place) -> UUID | None:
        """The one below it among those that they can decide, else the one at the top."""
        for after in (place, None) if place.expires_at else (None,):
            if found := self.rows(replace(selection, queue=Queue.MINE, after=after), 1):
                return found[0].id
        return None

    def like(self, request: Request) -> list[Request]:
        """Those that they can decide, and that matched the same rule as this one."""
        same = {"policy_version_id": request.policy_version_id, "tool": request.tool, "rule": request.rule}
        return list(self._waiting().filter(self._can_decide, **same).order_by("expires_at", "id")[:PAGE])

    def _parts(self, queue: Queue) -> list[Requests]:
        if queue is Queue.MINE:
            decidable = self._waiting().filter(self._can_decide)
            return [decidable.filter(open_roles=roles) for roles in self._mine(self._open_role_lists)]
        if queue is Queue.OTHERS:
            return self._left_to_others()
        if queue is Queue.UNKNOWN:
            return [visible_to(self.person, self.epoch).filter(state=State.RECONCILING)]
        if sees_everything(self.person):
            return [Request.objects.all()]
        by_role = [Request.objects.filter(roles=roles) for roles in self._seeing_role_lists]
        return [*by_role, Request.objects.filter(votes__voter=self.person)]

    def _left_to_others(self) -> list[Requests]:
        """No open seat is for a role of their own, or they have voted, or the request is theirs."""
        undecidable = self._waiting().filter(~self._can_decide)
        seatless = [roles for roles in self._open_role_lists if set(roles).isdisjoint(self.person.roles)]
        if sees_everything(self.person):
            parts = [undecidable.filter(open_roles=roles) for roles in seatless]
        else:
            pairs = product(seatless, self._seeing_role_lists)
            parts = [
                undecidable.filter(open_roles=roles, roles=seeing) for roles, seeing in pairs if {*roles} <= {*seeing}
            ]
        # Given an equality, the planner may walk the primary key from the first request ever made.
        waiting = Request.objects.filter(state__range=[State.WAITING_FOR_APPROVAL] * 2).order_by("state", "id")
        oldest = Subquery(waiting.values("id")[:1])
        voted = Vote.objects.filter(voter_id=self.person.pk, request__gte=oldest)
        named = Term.objects.filter(term__in=[as_term(name) for name in names_of(self.person)], request__gte=oldest)
        visible = visible_to(self.person, self.epoch) & undecidable
        return parts + [visible.filter(_id_among(rows.values("request"))) for rows in (voted, named)]

    def _mine(self, role_lists: list[list[str]]) -> list[list[str]]:
        return [roles for roles in role_lists if not set(roles).isdisjoint(self.roles)]

    def _waiting(self) -> Requests:
        return Request.objects.filter(state=State.WAITING_FOR_APPROVAL, expires_at__gt=self.epoch.now)

    @cached_property
    def _open_role_lists(self) -> list[list[str]]:
        return [roles for (roles,) in sql.rows(_OPEN_ROLE_LISTS)]

    @cached_property
    def _seeing_role_lists(self) -> list[list[str]]:
        return self._mine([roles for (roles,) in sql.rows(_SEEING_ROLE_LISTS)])

    @cached_property
    def _can_decide(self) -> Q:
        has_seat = Q(open_roles__overlap=self.person.roles)
        for each in delegations.in_force(self.epoch).values():
            if each.taker_id == self.person.pk:
                has_seat |= Q(open_roles__contains=[each.role]) & _apart_from(
                    directory.people(self.epoch)[each.giver_id]
                )
        return has_seat & _apart_from(self.person)


def _id_among(ids: QuerySet[Any, Any]) -> Func:
    """As an array, so that the planner starts from these few and not from all that wait."""
    return Func(
        F("id"), ArraySubquery(ids), template="%(expressions)s)", arg_joiner=" = ANY(", output_field=BooleanField()
    )


def _apart_from(person: Person) -> Q:
    """It is not their own, and they have not voted on it."""
    voted = Exists(Vote.objects.filter(request=OuterRef("pk"), voter_id=person.pk))
    return ~Q(parties__overlap=sorted(names_of(person))) & ~Q(voted)


def _merged(parts: list[QuerySet[Request, Any]], order: tuple[str, ...], most: int) -> QuerySet[Request, Any]:
    if len(parts) < 2:
        return parts[0][:most] if parts else Request.objects.none()
    first, *rest = (part[:most] for part in parts)
    return first.union(*rest).order_by(*order)[:most]
