"""A worker's turn with one request: start it, send it, or find out what became of it."""

from contextlib import suppress
from uuid import UUID

from approvals.recover import recover
from approvals.send import lease_for, send
from approvals.start import Ended, NotYet, release, start
from approvals.states import State
from approvals.store import load
from approvals.transition import Stale
from audit.events import GATE
from common.errors import NotFound
from common.log_context import log_context


def work_on(request_id: UUID) -> None:
    """Safe to call at any time, any number of times, from any number of workers."""
    # Stale means that somebody else has it now, or that it is due again at once.
    with suppress(NotFound, NotYet, Ended, Stale):
        request = load(request_id)
        due = request.due_at is not None and request.due_at <= request.epoch.now
        with log_context(request_id=str(request.id), trace_id=request.trace_id):
            if request.state != State.APPROVED:
                if due and not request.is_waiting:
                    recover(request)
            elif not request.run_by_agent:
                start(request, by=GATE, lease=lease_for(request))
                send(request)
            elif due:
                release(request)  # a claim died while it held the target
