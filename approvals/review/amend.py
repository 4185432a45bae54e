"""A reviewer changes a request, or revives one. Either way the result is a new request, through the whole policy."""

from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import UUID

from accounts.models import Person
from approvals.authority.access import load_to_handle, load_to_read, may_handle
from approvals.conversations.hearing import require_heard
from approvals.core.states import State
from approvals.core.store import load, tool_of
from approvals.core.transition import retried
from approvals.models import Decision, Request
from approvals.proposing.proposal import Proposal
from approvals.proposing.supersede import Cause, Successor
from approvals.review.voting import vote, why_not_open
from common import strict_json
from common.errors import Conflict, Forbidden, Refusal
from connectors.base import Unavailable


def amend(
    request_id: UUID, changes: dict[str, Any], *, by: Person, action_hash: str, heard: int = 0, approve: bool = False
) -> Request:
    """Returns the successor. With `approve` this is their vote on it too, if it asks for no more than they saw."""
    strict_json.check(changes)
    old, new = _amend(request_id, changes, by, action_hash, heard)
    if approve and _within_what_they_saw(old, new):
        with suppress(Refusal):  # then it simply waits, and its page says for whom
            return vote(new.id, by=by, decision=Decision.APPROVE, action_hash=new.action_hash, heard=heard)
    return new


def may_amend(person: Person, request: Request) -> bool:
    """Whoever raised the amount cannot decide the request, and can still put their own figure right."""
    return may_handle(person, _before_their_raise(person, request))


def load_to_amend(person: Person, request_id: UUID) -> Request:
    request = load_to_read(person, request_id)
    if not may_amend(person, request):
        raise Forbidden("Only somebody with an approving role, whose own request it is not, can do this.")
    return request


def is_revivable(old: Request) -> bool:
    """An undo is not, since another may have run meanwhile."""
    return old.state == State.EXPIRED and not (old.successor_id or old.erased_at or old.canary or old.undo_of_id)


@retried
def propose_again(request_id: UUID, *, by: Person) -> Request:
    old = load_to_handle(by, request_id)
    if not is_revivable(old):
        once = "Only an expired request can be proposed again, and only once."
        raise Conflict("Undo the original action again instead." if old.undo_of_id else once)
    # Its agent was told that nothing was done, so it may have asked again, and longer ago than the repeat window.
    if old.ordinal and Request.objects.filter(likeness=old.likeness, ordinal__gt=old.ordinal).exists():
        raise Conflict("The same action has been proposed again since, so this one cannot be revived.")
    if not Proposal.of(old).agent.is_active:
        raise Conflict("The agent that asked for this has been disabled.")
    return _passing(old, Cause.PROPOSED_AGAIN, by).commit()


@retried
def _amend(
    request_id: UUID, changes: dict[str, Any], by: Person, action_hash: str, heard: int
) -> tuple[Request, Request]:
    old = load_to_amend(by, request_id)
    if closed := why_not_open(old):
        raise Conflict(closed)
    if action_hash != old.action_hash:
        raise Conflict("This is not the action that your page showed. Read it again before you change it.")
    hearing = require_heard(old, heard)
    if fixed := set(changes) - set(tool_of(old).amendable):
        raise Refusal(f"The policy does not let a reviewer change {', '.join(sorted(fixed))}.")
    if old.canary:
        # A drill has no real facts to amend against. Wanting it in any form counts as approving it.
        return old, vote(old.id, by=by, decision=Decision.APPROVE, action_hash=action_hash, heard=heard)
    original = Proposal.of(old)
    others = [name for name in original.coauthors if name != by.username]
    proposal = replace(original, arguments=original.arguments | changes, coauthors=others)
    if proposal.fingerprint == original.fingerprint:
        raise Refusal("Nothing was changed.")
    successor = _passing(old, Cause.AMENDED, by, proposal)
    if not _no_higher(_before_their_raise(by, old), successor.request):
        # Whoever asks for more is now one of those asking, so somebody else must approve it.
        successor = _passing(old, Cause.AMENDED, by, replace(proposal, coauthors=[*others, by.username]))
    return old, successor.commit(hearing)


def _passing(old: Request, cause: Cause, by: Person, proposal: Proposal | None = None) -> Successor:
    """A person's slip must not cost them the request that they had."""
    try:
        successor = Successor(old, cause, by=by.actor, proposal=proposal)
    except Unavailable as error:
        raise Conflict(f"The facts could not be fetched, so nothing was changed. {error}") from None
    if not successor.case.passes:
        verdict = successor.case.verdict
        why = verdict.reason or verdict.error or ""
        raise Refusal(f"The policy would block that ({verdict.code}), so nothing was changed. {why}".strip())
    return successor


def _before_their_raise(person: Person, request: Request) -> Request:
    """The latest in its line of which they are not an author."""
    while request.predecessor_id and person.username in request.proposal.get("coauthors", ()):
        earlier = load(request.predecessor_id)
        if earlier.erased_at:
            break
        request = earlier
    return request


def _no_higher(old: Request, new: Request) -> bool:
    return new.currency == old.currency and (new.amount_minor or 0) <= (old.amount_minor or 0)


def _within_what_they_saw(old: Request, new: Request) -> bool:
    before, after = old.action["evidence"], new.action["evidence"]
    return bool(
        new.is_waiting
        and not new.awaits_subject
        and _no_higher(old, new)
        and new.target == old.target
        and all(seats <= old.staff.get(role, 0) for role, seats in new.staff.items())
        and before
        and after
        and before["bound"] == after["bound"]
        and _flags(new) <= _flags(old)
    )


def _flags(request: Request) -> set[str]:
    return {check["name"] for check in request.assessment["checks"] if not check["passed"]}
