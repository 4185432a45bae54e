"""Who sees which requests, and who may act on one in ways other than voting."""

from uuid import UUID

from django.db.models import Exists, OuterRef, Q

from accounts.models import Key, Person
from accounts.people import names_of
from approvals import delegations
from approvals.models import Request, Vote
from approvals.models.request import Requests
from approvals.seats import Seats
from approvals.store import load
from audit.epoch import Epoch
from common.errors import Forbidden, NotFound


def roles_of(person: Person, epoch: Epoch) -> list[str]:
    """Those that they hold or cover."""
    covered = (each.role for each in delegations.in_force(epoch).values() if each.taker_id == person.pk)
    return sorted({*person.roles, *covered})


def sees_everything(person: Person) -> bool:
    return person.is_admin or person.is_auditor


def visible_to(person: Person, epoch: Epoch) -> Requests:
    """For lists. One that they only asked for is opened by its link, and its incidents are not theirs to read."""
    if sees_everything(person):
        return Request.objects.all()
    decided = Exists(Vote.objects.filter(request=OuterRef("pk"), voter=person))
    return Request.objects.filter(Q(roles__overlap=roles_of(person, epoch)) | decided)


def may_see(person: Person, request: Request, epoch: Epoch) -> bool:
    return (
        sees_everything(person)
        or not set(request.roles).isdisjoint(roles_of(person, epoch))
        or _asked_for_another(person, request)
        or Vote.objects.filter(request=request, voter=person).exists()
    )


def _asked_for_another(person: Person, request: Request) -> bool:
    """The evidence is about the subject, so asking for oneself does not open it."""
    names, subject, askers = names_of(person), request.parties[:1], request.parties[1:]
    return names.isdisjoint(subject) and not names.isdisjoint(askers)


def load_for_person(person: Person, request_id: UUID) -> Request:
    request = load(request_id)
    if not may_see(person, request, request.epoch):
        raise NotFound("There is no such request.")
    return request


def load_for_key(key: Key, request_id: UUID) -> Request:
    request = load(request_id)
    if request.agent_id != key.agent_id or request.canary or key.subject not in (None, request.subject):
        raise NotFound("There is no such request.")
    return request


def requests_of_key(key: Key) -> Requests:
    own = Request.objects.filter(agent_id=key.agent_id, canary=False)
    return own if key.subject is None else own.mentioning(key.subject).filter(subject=key.subject)


def may_handle(person: Person, request: Request) -> bool:
    """They answer for it: they have a role that approves it or is told of it, and it is not their own.

    Admins answer for what no role does.
    """
    if not person.is_active or person.is_auditor or Seats(request).is_party(person):
        return False
    if request.approvers:
        return bool(Seats(request).grounds_of(person.pk))
    return not set(request.roles).isdisjoint(roles_of(person, request.epoch)) if request.roles else person.is_admin


def load_to_handle(person: Person, request_id: UUID) -> Request:
    request = load_for_person(person, request_id)
    if not may_handle(person, request):
        raise Forbidden("Only somebody with an approving role, whose own request it is not, can do this.")
    return request
