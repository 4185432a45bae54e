"""The review-afterwards queue, and answering it."""

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce

from accounts.models import Person
from accounts.people import names_of
from approvals.access import sees_everything
from approvals.models import Presence, Vote
from approvals.store import load
from approvals.transition import Change, entry, retried
from audit.epoch import Epoch
from audit.events import Event
from common.errors import Conflict, Forbidden, NotFound, Refusal
from oversight.models.sampling import Answer, Sample


def waiting_for(person: Person, epoch: Epoch) -> QuerySet[Sample]:
    """Those of their own roles that they had no part in, and whose decision they have not seen on its page."""
    if person.is_auditor or not person.is_active:
        return Sample.objects.none()
    this_or_earlier = Q(request=OuterRef("request")) | Q(request=OuterRef("request__predecessor"))
    decided_at = Coalesce(OuterRef("request__decided_at"), OuterRef("request__created_at"))
    return Sample.objects.filter(
        ~Exists(Vote.objects.filter(this_or_earlier, voter=person)),
        ~Exists(Presence.objects.filter(request=OuterRef("request"), person=person, last_seen__gt=decided_at)),
        ~Q(request__parties__overlap=sorted(names_of(person))),
        answer=None,
        lapses_at__gt=epoch.now,
        roles__overlap=person.roles,
        request__erased_at=None,
    ).order_by("lapses_at", "id")


def answered_for(person: Person) -> QuerySet[Sample]:
    answered = Sample.objects.exclude(answer=None)
    return (answered if sees_everything(person) else answered.filter(reviewer=person)).order_by("-id")


def sample_for(person: Person, sample_id: int, epoch: Epoch) -> Sample:
    sample = (
        waiting_for(person, epoch).filter(pk=sample_id).first() or answered_for(person).filter(pk=sample_id).first()
    )
    if sample is None:
        raise NotFound("There is no such review for you. Somebody else may have answered it, or it may have lapsed.")
    return sample


@retried
@transaction.atomic
def answer(sample_id: int, given: str, *, by: Person) -> Sample:
    if given not in Answer.values:
        raise Refusal("Choose an answer.")
    sample = Sample.objects.select_for_update().filter(pk=sample_id, roles__overlap=by.roles).first()
    if sample is None:
        raise NotFound("There is no such review for you.")
    if sample.answer:
        raise Conflict("This one has been answered already, and an answer cannot be changed.")
    request = load(sample.request_id)
    if not waiting_for(by, request.epoch).filter(pk=sample_id).exists():
        raise Forbidden("Only somebody who had no part in this request can review it, and only until it lapses.")
    sample.reviewer, sample.answer, sample.answered_at = by, given, request.epoch.now
    sample.save(update_fields=["reviewer", "answer", "answered_at"])
    change = Change(epoch=request.epoch)
    if sample.disagrees and not request.roles:
        change.set(request, roles=sample.roles)  # so that they can open it, and put it right
    change.log(entry(request, Event.REVIEWED_AFTERWARDS, by.actor, {"first": sample.first, "answer": given})).commit()
    return sample
