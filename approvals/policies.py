"""Activating a policy, and what that means for the requests that are open."""

import logging
import time
from uuid import UUID

from accounts import directory
from approvals import gate_facts
from approvals.models import Request
from approvals.states import NOT_STARTED, State
from approvals.store import load
from approvals.supersede import Cause, supersede
from approvals.transition import passed_over_on_error, transition
from audit.epoch import Epoch, current_epoch, per_epoch
from audit.events import GATE, Actor
from common.errors import Refusal
from connectors import registry
from connectors.base import Unavailable
from policy.spec import Policy
from policy.versions import activate, active_policies

log = logging.getLogger(__name__)
_unreachable_at: dict[UUID, float] = {}


def apply_policy(policy: Policy, *, by: Actor) -> list[str]:
    """Activate it and supersede what was open under the version before. Returns warnings."""
    check_connectors(policy)
    activate(policy, by=by)
    replace_outdated()
    return unfillable_seats(policy, current_epoch())


def check_connectors(policy: Policy) -> None:
    problems = []
    for name, operation, is_write in policy.calls():
        try:
            validate = gate_facts.validate if name == gate_facts.NAME else registry.connector(name).validate
            validate(operation, write=is_write)
        except Refusal as refusal:
            problems.append(str(refusal))
    if problems:
        raise Refusal("\n".join(dict.fromkeys(problems)))


def unfillable_seats(policy: Policy, epoch: Epoch) -> list[str]:
    warnings = []
    for tool, approvers in policy.seats():
        holders = {role: {person.pk for person in directory.holders(epoch, role)} for role in approvers}
        short = [role for role, seats in approvers.items() if len(holders[role]) < seats]
        warnings += [
            f"{tool} can need {approvers[role]} of {role}, and {len(holders[role])} active people hold that role."
            for role in short
        ]
        if not short and len(set().union(*holders.values())) < sum(approvers.values()):
            warnings.append(f"{tool} can need {' and '.join(approvers)}, and too few different people hold them.")
    return list(dict.fromkeys(warnings))


def is_outdated(request: Request) -> bool:
    active = active_policies(request.epoch).get(request.tool)
    return active is None or active.version_id != request.policy_version_id


def withdraw_if_outdated(request: Request) -> bool:
    """End a request whose agent or policy version is gone. Raises `Unavailable` and `Stale`."""
    if not directory.agents(request.epoch)[request.agent_id].is_active:
        transition(request, State.CANCELLED, by=GATE, detail={"cause": "agent_disabled"})
    elif not is_outdated(request):
        return False
    elif request.canary:
        transition(request, State.CANCELLED, by=GATE, detail={"cause": "policy_changed"})
    else:
        supersede(request, Cause.POLICY_CHANGED)
    return True


def replace_outdated() -> None:
    _all_replaced(current_epoch())


@per_epoch
def _all_replaced(epoch: Epoch) -> bool | None:
    """Once it is true it stays so for the epoch, because nothing is stored under a version that has passed."""
    not_started = Request.objects.filter(state__in=NOT_STARTED).order_by("id").values_list("id", flat=True)
    outdated = not_started.filter(policy_version__active=False) | not_started.filter(agent__is_active=False)
    unreachable: set[str] = set()
    # One failure stands for its whole tool, so it goes last next time: its own facts may be all that is lacking.
    for request_id in sorted(outdated, key=lambda each: _unreachable_at.get(each, 0)):
        request = load(request_id)
        if request.state in NOT_STARTED and request.tool not in unreachable:
            with passed_over_on_error(request_id):
                try:
                    withdraw_if_outdated(request)
                except Unavailable as error:
                    unreachable.add(request.tool)
                    _unreachable_at[request_id] = time.monotonic()
                    log.warning("Request %s cannot be replaced yet: %s", request_id, error)
    if outdated.exists():
        return None
    _unreachable_at.clear()
    return True
