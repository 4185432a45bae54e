"""Where a request stands for the person looking at it: its votes, its neighbours, and what they can do."""

from itertools import islice
from typing import NamedTuple

from django.utils.functional import cached_property

from accounts import directory
from accounts.models import Person
from approvals.authority.access import may_handle, may_see
from approvals.authority.seats import Authority, Seats
from approvals.batches.groups import kind_of
from approvals.batches.standing import batches_for, to_come
from approvals.core.states import NEVER_RAN, NOT_STARTED, SETTLED, State
from approvals.core.store import load, tool_of
from approvals.execution import neighbours
from approvals.models import Batch, Decision, Delegation, HeldRole, Question, Request, Vote
from approvals.proposing.supersede import Cause
from approvals.replies.messages import customer_message
from approvals.review.amend import is_revivable, may_amend
from approvals.review.cancel import may_cancel
from approvals.review.presence import others_looking
from approvals.review.voting import why_not_open
from console.review.changes import Difference, between_requests, seats_in_words
from console.review.questions import questions_on
from console.review.rows import DUE_SOON, Related, Row, money_in_policy, related
from console.review.standing import Standing, ending_of, hindrance
from console.review.steps import Steps
from console.review.timeline import CAUSES, MOST_SHOWN, Moment, name_of, timeline

MOST_NAMED = 4
_ENDINGS: dict[str, str] = {
    State.EXPIRED: "expired",
    State.CANCELLED: "was withdrawn",
    State.SUPERSEDED: "was replaced",
}


class Ballot(NamedTuple):
    vote: Vote
    voter: Person | None  # None for the customer
    role: str
    covering_for: Person | None
    lapsed: str  # why it no longer counts


class Succession(NamedTuple):
    other: Request
    may_open: bool
    cause: str
    by: str
    offered: bool
    differences: list[Difference]


class Situation:
    def __init__(self, request: Request, person: Person) -> None:
        self.request, self.person = request, person
        self.seats = Seats(request)
        self.agent = directory.agents(request.as_of)[request.agent_id]
        self.needed = seats_in_words(request.staff) or "the customer"
        self.seat_count = sum(request.staff.values())
        self.closed = why_not_open(request)
        self.handles = may_handle(person, request)

    @cached_property
    def actions(self) -> list[str]:
        """What they can do now. Each has a template of that name in console/request/actions/."""
        request, is_open = self.request, self.handles and not self.closed
        decides = is_open and self.seats.can_fill(self.person.pk)
        has_outcome = self.handles and not request.erased_at and request.effect != "read"
        unconfirmed = request.state == State.RECONCILING or (request.state in SETTLED and "read" in request.execution)
        possible = {
            "approve": decides,
            "reject": decides,
            "ask": is_open and not (request.question or request.undo_of_id),
            "amend": not self.closed and may_amend(self.person, request) and bool(tool_of(request).amendable),
            "cancel": request.state in NOT_STARTED and may_cancel(self.person, request),
            "again": has_outcome and is_revivable(request),
            "recheck": has_outcome and unconfirmed and not request.undo,
            "outcome": has_outcome and request.state == State.RECONCILING,
        }
        return [action for action, can in possible.items() if can]

    @property
    def why_not_theirs(self) -> str:
        """For a request that is waiting, and that they cannot decide."""
        if self.closed:
            return self.closed
        if self.person.username in self.request.proposal["coauthors"]:
            return "You raised the amount, so somebody else must decide it."
        if self.seats.is_party(self.person):
            return "This is for you, or you asked for it, so somebody else must decide it."
        if any(vote.voter_id == self.person.pk for vote in self.request.approvals):
            return "You have approved this. It needs somebody else as well."
        if self.seats.roles_held_by(self.person.pk):
            return "The seat that you could fill is taken."
        return f"You can read this, but it is for {self.needed} to decide."

    @cached_property
    def hindrance(self) -> Standing | None:
        return hindrance(self.request)

    @property
    def ending(self) -> str | None:
        return ending_of(self.request)

    @cached_property
    def amount_undone(self) -> str:
        """An undo often names only a record, and whoever approves it must still see what money it moves."""
        original = self.request.undo_of
        return money_in_policy(original.amount_minor, original.currency, original.policy_version_id) if original else ""

    @property
    def sees_what_it_undoes(self) -> bool:
        return bool(self.request.undo_of and may_see(self.person, self.request.undo_of, self.request.as_of))

    @property
    def is_due_soon(self) -> bool:
        return bool(self.request.expires_at and self.request.expires_at - self.request.as_of.now < DUE_SOON)

    @cached_property
    def open_seats(self) -> list[str]:
        seats = [role for role, number in self.seats.needed.items() for _ in range(number)]
        for seated in self.seats.filled:
            seats.remove(seated.seat)
        return seats if self.request.is_waiting else []

    @cached_property
    def who_can_fill(self) -> str:
        others = (str(person) for person in self.seats.who_can_fill() if person != self.person)
        names = ["you"] * self.seats.can_fill(self.person.pk) + list(islice(others, MOST_NAMED + 1))
        return ", ".join(names[:MOST_NAMED]) + (" and others" if len(names) > MOST_NAMED else "")

    @cached_property
    def ballots(self) -> list[Ballot]:
        """Its own votes, and those on the request that it replaces."""
        request, people = self.request, directory.people(self.request.as_of)
        votes = list(Vote.objects.filter(request_id__in=[request.id, request.predecessor_id]).order_by("id"))
        seated: dict[int | None, HeldRole] = {each.voter_id: each.held_role for each in self.seats.filled}
        held_roles: list[HeldRole] = [seated.get(vote.voter_id, vote.held_roles[0]) for vote in votes]
        borrowed = Delegation.objects.filter(id__in=[each.delegation_id for each in held_roles if each.delegation_id])
        givers = {delegation_id: people[giver] for delegation_id, giver in borrowed.values_list("id", "giver_id")}
        return [
            Ballot(vote, people.get(vote.voter_id or 0), role, givers.get(delegation_id or 0), self._lapsed(vote))
            for vote, (role, delegation_id) in zip(votes, held_roles, strict=True)
        ]

    def _lapsed(self, vote: Vote) -> str:
        request = self.request
        if vote.request_id != request.id:
            return "it was for the request that this replaces"
        if vote.decision == Decision.REJECT or request.canary:
            return ""
        if request.state in NEVER_RAN - {State.FAILED}:
            return f"the request {_ENDINGS.get(request.state, f'was {request.state.lower()}')}"
        fills_a_seat = not vote.voter_id or any(each.voter_id == vote.voter_id for each in self.seats.filled)
        if fills_a_seat or request.state not in NOT_STARTED:
            return ""
        has_left = vote.voter_id and Authority(request.as_of).has_left(vote.voter_id, vote.at)
        return "their account was disabled" if has_left else "they no longer hold the role"

    @cached_property
    def predecessor(self) -> Succession | None:
        if not self.request.predecessor_id:
            return None
        old = load(self.request.predecessor_id)
        return self._succession(old, self.request, old, may_see(self.person, old, old.as_of))

    @cached_property
    def successor(self) -> Succession | None:
        if not self.request.successor_id:
            return None
        new = load(self.request.successor_id)
        visible = may_see(self.person, new, new.as_of)
        succession = self._succession(self.request, new, new, visible)
        # Whoever read the old facts is told how they moved, wherever the request went next.
        moved = succession.cause == CAUSES[Cause.FACTS_CHANGED]
        return succession if visible or moved else succession._replace(differences=[])

    def _succession(self, old: Request, new: Request, other: Request, may_open: bool) -> Succession:
        lineage = new.assessment.get("lineage")
        cause, by = (CAUSES[lineage["cause"]], name_of(lineage["by"], new.as_of)) if lineage else ("", "")
        return Succession(other, may_open, cause, by, bool(lineage and lineage["offered"]), between_requests(old, new))

    @cached_property
    def earlier_actions(self) -> list[tuple[Request, bool]]:
        """With whether they may open each. Whoever decides this one is told of them either way."""
        request = self.request
        shown = neighbours.to_be_shown(request) if request.state in NOT_STARTED and not request.canary else []
        return [(each, may_see(self.person, each, each.as_of)) for each in shown]

    @cached_property
    def last_try(self) -> Request | None:
        return neighbours.last_try(self.request) if self.request.is_waiting and not self.request.canary else None

    @property
    def why_the_last_try_failed(self) -> str:
        said = self.last_try.execution if self.last_try else {}
        return said.get("refusal") or said.get("note") or said.get("error") or "No reason was given."

    @cached_property
    def questions(self) -> list[Question]:
        return questions_on(self.request)

    @property
    def has_an_answer(self) -> bool:
        return any(question.answered_at for question in self.questions)

    @cached_property
    def batch(self) -> Batch | None:
        """One that has been decided, and has not reached it yet. Only a large batch lasts long enough to matter."""
        if not (self.request.is_waiting and kind_of(self.request).bulk):
            return None
        return batches_for(self.person, self.request.as_of).filter(pk__in=to_come(self.request).values("batch")).first()

    @cached_property
    def steps(self) -> Steps:
        return Steps(self.request, self.person)

    @cached_property
    def related(self) -> Related:
        return related(self.request, self.person)

    @cached_property
    def also_in_task(self) -> list[Row]:
        listed_as_steps = {step.request.id for step in self.steps.all if step.is_shown}
        return [row for row in self.related.in_task if row.id not in listed_as_steps]

    @property
    def just_before(self) -> Row | None:
        """The task's previous request, which the customer's last yes may have been meant for."""
        return next((row for row in reversed(self.also_in_task) if row.id < self.request.id), None)

    @cached_property
    def why_that_was_blocked(self) -> str | None:
        """This one may make no sense without it."""
        row = self.just_before
        return Request.objects.get(id=row.id).assessment.get("reason") if row and row.state == State.BLOCKED else None

    @cached_property
    def others_looking(self) -> list[Person]:
        return others_looking(self.request, self.person)

    @cached_property
    def timeline(self) -> list[Moment]:
        return timeline(self.request)

    @property
    def timeline_is_cut(self) -> bool:
        return len(self.timeline) == MOST_SHOWN

    @cached_property
    def customer_message(self) -> str | None:
        return None if self.request.canary else customer_message(self.request)
