"""What a reviewer can do to one request. A refusal shows the request as it now stands, with the reason."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.views.decorators.http import require_POST, require_safe

from approvals import amend as amendments
from approvals import questions, recover
from approvals.access import load_for_person, load_to_handle, may_see
from approvals.cancel import cancel_as_person
from approvals.models import Decision, Request
from approvals.presence import report_presence
from approvals.voting import vote, why_not_open
from common.errors import Conflict, Refusal
from console.forms import Form
from console.pages import Visit, signed_in
from console.review.amending import AmendForm
from console.review.forms import AskForm, CancelForm, OutcomeForm, PresenceForm, RejectForm
from console.review.views import review_page


@signed_in
@require_POST
def decide(request: Visit, request_id: UUID) -> HttpResponse:
    """The hot path: a vote that is taken costs no form, no message and no query of this view's own."""
    posted = {
        name: request.POST.get(name, "") for name in ("decision", "action_hash", "reason_code", "note", "message")
    }
    try:
        vote(request_id, by=request.user, **posted)
    except Refusal as refusal:
        rejecting = posted["decision"] == Decision.REJECT
        form = RejectForm(request.POST) if rejecting else Form(request.POST)
        form.refuse(refusal)
        return _refused(request, request_id, "reject" if rejecting else "approve", form)
    return _to(request, request_id, "next/")


@signed_in
@require_POST
def ask(request: Visit, request_id: UUID) -> HttpResponse:
    form = AskForm(request.POST)
    if form.is_valid():
        with form.showing_refusals():
            questions.ask(request_id, form.cleaned_data["question"], by=request.user)
            return _to(request, request_id)
    return _refused(request, request_id, "ask", form)


@signed_in
@require_POST
def amend(request: Visit, request_id: UUID) -> HttpResponse:
    shown = load_to_handle(request.user, request_id)
    form = AmendForm(shown, request.POST) if shown.is_waiting else Form(request.POST)
    if not isinstance(form, AmendForm):
        form.refuse(Conflict(why_not_open(shown)))
    elif form.is_valid():
        with form.showing_refusals():
            action_hash, approve = request.POST.get("action_hash", ""), "approve" in request.POST
            new = amendments.amend(request_id, form.changes, by=request.user, action_hash=action_hash, approve=approve)
            if approve and not new.votes.filter(voter=request.user).exists():
                messages.info(request, "Amended, but not approved: it asks for more than you saw, or the facts moved.")
            return _to_successor(request, request_id, new)
    return _refused(request, request_id, "amend", form)


@signed_in
@require_safe
def amend_label(request: Visit, request_id: UUID) -> HttpResponse:
    shown = load_to_handle(request.user, request_id)
    if closed := why_not_open(shown):
        raise Conflict(closed)
    return render(request, "console/request/amend_label.html", {"form": AmendForm(shown, request.GET)})


@signed_in
@require_POST
def cancel(request: Visit, request_id: UUID) -> HttpResponse:
    form = CancelForm(request.POST)
    if form.is_valid():
        with form.showing_refusals():
            cancel_as_person(request_id, form.cleaned_data["reason"], by=request.user)
            return _to(request, request_id)
    return _refused(request, request_id, "cancel", form)


@signed_in
@require_POST
def propose_again(request: Visit, request_id: UUID) -> HttpResponse:
    form = Form(request.POST)
    with form.showing_refusals():
        return _to_successor(request, request_id, amendments.propose_again(request_id, by=request.user))
    return _refused(request, request_id, "again", form)


@signed_in
@require_POST
def recheck(request: Visit, request_id: UUID) -> HttpResponse:
    form = Form(request.POST)
    with form.showing_refusals():
        recover.recheck(request_id, by=request.user)
        messages.info(request, "Checked again just now. This is what was found.")
        return _to(request, request_id)
    return _refused(request, request_id, "recheck", form)


@signed_in
@require_POST
def record_outcome(request: Visit, request_id: UUID) -> HttpResponse:
    form = OutcomeForm(request.POST)
    if form.is_valid():
        with form.showing_refusals():
            outcome, note = form.cleaned_data["outcome"], form.cleaned_data["evidence"]
            recover.record_outcome(request_id, outcome, note, by=request.user)
            return _to(request, request_id)
    return _refused(request, request_id, "outcome", form)


@signed_in
@require_POST
def presence(request: Visit, request_id: UUID) -> HttpResponse:
    form = PresenceForm(request.POST)
    if not form.is_valid():
        raise Refusal("Give the seconds as a number.")
    report_presence(request_id, form.cleaned_data["seconds"], by=request.user)
    return HttpResponse(status=204)


def _to(request: Visit, request_id: UUID, page: str = "") -> HttpResponse:
    """With the same list beside it."""
    query = request.GET.urlencode()
    return HttpResponseRedirect(f"/requests/{request_id}/{page}{'?' if query else ''}{query}")


def _to_successor(request: Visit, old_id: UUID, new: Request) -> HttpResponse:
    return _to(request, new.id if may_see(request.user, new, new.epoch) else old_id)


def _refused(request: Visit, request_id: UUID, action: str, form: Form) -> HttpResponse:
    return review_page(request, load_for_person(request.user, request_id), (action, form))
