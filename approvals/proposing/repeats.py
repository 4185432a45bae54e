"""What earlier requests say about a new one: the same write, a respelling of it, or one that was just rejected.

Only an identical call is ever handed an earlier request, or told that it was done. A respelling may be another
customer's, or about another record, so it is only held back.
"""

from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from django.db.models import Q

from accounts.names import folded
from approvals.conversations.transcript import RECENT, Transcript, latest_messages
from approvals.core.ids import first_id_at
from approvals.core.states import IN_FLIGHT, NEVER_RAN, NOT_STARTED, OPEN, TOOK_EFFECT, State
from approvals.core.store import latest, load
from approvals.models import RejectionReason, Request
from approvals.models.request import Requests
from approvals.proposing.case import Case
from common import sql
from common.spelling import bare, target_key
from policy.datatypes import Code
from policy.files.spec import Tool

MOST_LOOKED_AT = 8

_LAST_ORDINAL = f"""
SELECT (SELECT ordinal FROM approvals_request WHERE likeness = $1 AND ordinal IS NOT NULL
        ORDER BY ordinal DESC LIMIT 1),
       {latest_messages("$2::uuid", str(RECENT))}
"""
_CAME_TO_SOMETHING = Q(successor__isnull=False) | ~Q(state__in=[State.EXPIRED, State.CANCELLED, State.FAILED])

# Lateral, or a plan made on small tables would join them by reading every request in the order of its id.
_REJECTED_ON_TARGET = """
SELECT r.id, v.authority -> 0 ->> 0, v.reason_code
FROM approvals_request r, LATERAL (
    SELECT * FROM approvals_vote WHERE request_id = r.id AND decision = 'reject' AND voter_id IS NOT NULL LIMIT 1
) v
WHERE r.state = 'REJECTED' AND r.tool = $1 AND r.changed_at > $2 AND r.target_key = $3 AND NOT r.canary
ORDER BY r.changed_at DESC LIMIT 1
"""

_MAY_REPEAT = "This may repeat an action that was requested or carried out earlier"


@dataclass(frozen=True)
class History:
    """Two like proposals at once take the same `next_ordinal`, so the database stores only one."""

    next_ordinal: int | None
    obstacle: Request | None = None  # an identical one that stands in its way
    alike: list[Request] = field(default_factory=list)  # those that it may or may not repeat
    declined: bool = False  # the customer has just said no to one like it, and may change their mind

    def place_of(self, case: Case) -> int | None:
        """A read that is answered at once takes none, so that any number can be made together."""
        return self.next_ordinal if case.passes and (case.is_write or case.verdict.ask) else None

    def heed(self, case: Case) -> dict[str, Any]:
        """Tighten a verdict that may repeat an action, or follows a rejection. Returns notes for the assessment."""
        doubts = [each for each in self.alike if case.passes and _same_but_for_spelling(case, each)]
        if any(each.state == State.REJECTED for each in doubts):
            case.block(Code.COOLDOWN, "A person rejected an action like this a short while ago.")
            return {}
        notes = _heed_rejection(case)
        if self.declined and case.tool.definition.confirm:
            case.require_subject("The customer declined an action like this a short while ago")
            notes["after_decline"] = True
        if not doubts or not case.is_write or _sets_a_value(case.tool):
            return notes
        if (ask := case.verdict.ask) and case.verdict.asks_staff_anyway:
            case.verdict = replace(case.verdict, ask=ask.also_because(_MAY_REPEAT))
        elif staff := next(filter(None, map(case.tool.staff_of, case.tool.definition.rules)), None):
            case.require(staff, _MAY_REPEAT)
        else:
            case.block(Code.POSSIBLE_REPEAT, "It differs from an earlier action only in how a value is spelt.")
        return notes | {"resembles": str(doubts[0].id)}


def history(case: Case, *, apart_from: UUID | None = None) -> History:
    """A read can be repeated at will, unless it is one that people are asked about."""
    if not case.is_write and all(rule.then != "ask" for rule in case.tool.definition.rules):
        if case.tool.wishes:  # for its task's conversation
            _look_back(case, is_new=apart_from is None)
        return History(None)
    proposal, tool = case.proposal, case.tool
    # Read first, so that one stored in between either is seen below or takes our ordinal.
    last_ordinal = _look_back(case, is_new=apart_from is None)
    if last_ordinal is None:
        return History(1)

    stored = Request.objects.filter(_CAME_TO_SOMETHING, likeness=proposal.likeness, ordinal__isnull=False)
    identical = _standing(case, stored.filter(fingerprint=proposal.fingerprint), apart_from)
    alike = _standing(case, stored.exclude(fingerprint=proposal.fingerprint), apart_from)
    declined = any(each.was_declined for each in (*identical, *alike))
    identical, alike = ([each for each in found if not each.was_declined] for found in (identical, alike))
    # Of those that were done, the latest answers for the rest.
    done = next((each for each in identical if each.state in TOOK_EFFECT), None)
    obstacles = [each for each in identical if each.state in OPEN and not _is_being_overwritten(case, each)]
    obstacles += [each for each in identical if each.state == State.REJECTED]
    done_ids = [each.id for each in (*identical, *alike) if each.state in TOOK_EFFECT]
    if done_ids and str(max(done_ids)) == proposal.repeat_of:
        alike = [each for each in alike if each.state not in TOOK_EFFECT]
    elif done and (str(done.id) == proposal.repeat_of or (_sets_a_value(tool) and _is_overtaken(done))):
        pass  # It is done again on purpose, or puts a value back.
    elif done and not tool.definition.amount and not tool.can_run_without_staff and _is_overtaken(done):
        alike.insert(0, done)  # It may put a value back, and the person who must see it anyway can tell.
    elif done:
        obstacles.append(done)
    return History(last_ordinal + 1, obstacles[0] if obstacles else None, alike, declined)


def block_as_repeat(case: Case, earlier: Request) -> dict[str, Any]:
    """Returns notes for the assessment."""
    notes = {"earlier": str(earlier.id), "earlier_is_own": earlier.agent_id == case.proposal.agent.pk}
    if earlier.state in OPEN:
        case.block(Code.ALREADY_REQUESTED, "The same action has already been requested, and is still open.")
    elif earlier.state == State.REJECTED:
        case.block(Code.COOLDOWN, "A person rejected the same action a short while ago.")
    else:
        is_recent = case.as_of.now - earlier.changed_at < case.tool.repeat_window
        is_payment = case.tool.effect == "irreversible" and case.tool.definition.amount
        notes["is_retry"] = is_retry = bool(is_recent and (is_payment or not _is_overtaken(earlier)))
        since = "" if is_retry else " What it changed may have been changed again since."
        case.block(Code.ALREADY_DONE, f"The same action was carried out earlier, and was not done again.{since}")
    return notes


def _look_back(case: Case, *, is_new: bool) -> int | None:
    """The last ordinal. The same statement reads the task's conversation for a new proposal that brought none."""
    proposal, task = case.proposal, None
    if is_new and proposal.task_id and not case.transcript:
        task = Transcript.of_task(proposal.agent.pk, proposal.subject, proposal.task_id)
    [(last_ordinal, messages)] = sql.rows(_LAST_ORDINAL, proposal.likeness, task and task.id)
    if task:
        case.hear(task.holding(messages))
    return int(last_ordinal) if last_ordinal else None


def _standing(case: Case, stored: Requests, apart_from: UUID | None) -> list[Request]:
    """Those that still count, newest first. A successor answers for its predecessors."""
    proposal, tool, now = case.proposal, case.tool, case.as_of.now
    newest = stored.order_by("-ordinal")
    found = list(newest.values_list("id", flat=True)[:MOST_LOOKED_AT])
    # Doing it twice has twice the effect, so its task remembers it for good. An undo is a person's, and no replay.
    task = proposal.task_id if tool.repeat_window and not (_sets_a_value(tool) or proposal.undo_of) else None
    if task and len(found) == MOST_LOOKED_AT:
        found += newest.mentioning(task).filter(task_id=task).values_list("id", flat=True)[:MOST_LOOKED_AT]

    def counts(earlier: Request) -> bool:
        age = now - earlier.changed_at
        if earlier.state in TOOK_EFFECT:
            return case.is_write and (age < tool.repeat_window or (task is not None and earlier.task_id == task))
        return earlier.state in OPEN or (earlier.state == State.REJECTED and age < tool.cooldown)

    return [each for each in map(latest, map(load, dict.fromkeys(found))) if each.id != apart_from and counts(each)]


def _sets_a_value(tool: Tool) -> bool:
    """As opposed to paying or sending something. An amount can be a value too, if it is PUT in one place."""
    if tool.effect != "reversible" or not tool.definition.amount:
        return tool.effect == "reversible"
    call = tool.run_call
    values = call.values.values() if call and call.values else ()
    return bool(call and call.operation.startswith("PUT ")) and not any("request" in each.names for each in values)


def _is_overtaken(earlier: Request) -> bool:
    """Another write has come after it: on its target or, where it has none, for its subject."""
    others = Request.objects.exclude(effect="read").exclude(id=earlier.id).filter(canary=False)
    # One that was proposed while people were deciding this one is beside it, not after it.
    since = earlier.decided_at or earlier.created_at
    later = others.filter(id__gte=first_id_at(since), created_at__gt=since).exclude(state__in=NEVER_RAN)
    if not earlier.target_key:
        could_change_it = Q(tool=earlier.tool)
        if earlier.effect == "reversible":
            could_change_it |= Q(effect="reversible")
        return later.mentioning(earlier.subject).filter(could_change_it, subject=earlier.subject).exists()
    sent_later = others.filter(state__in=IN_FLIGHT | TOOK_EFFECT, changed_at__gt=earlier.changed_at)
    return any(
        each.filter(target_key=earlier.target_key).exists()
        for each in (sent_later, later.filter(state__in=NOT_STARTED))
    )


def _is_being_overwritten(case: Case, earlier: Request) -> bool:
    """The gate will run it before a write that is already in line, so it cannot answer for a call made after both."""
    in_line = earlier.state in (State.APPROVED, State.EXECUTING) and not earlier.run_by_agent
    return in_line and _sets_a_value(case.tool) and _is_overtaken(earlier)


def _same_but_for_spelling(case: Case, earlier: Request) -> bool:
    """A likeness leaves out all punctuation, which can change what a number or a longer text means."""
    amount, target = case.verdict.amount, bare(case.verdict.target or "")

    def same(ours: Any, theirs: Any) -> bool:
        if isinstance(ours, dict) and isinstance(theirs, dict):
            return ours.keys() == theirs.keys() and all(same(ours[name], theirs[name]) for name in ours)
        if isinstance(ours, list) and isinstance(theirs, list):
            return len(ours) == len(theirs) and all(map(same, ours, theirs))
        if not (isinstance(ours, str) or isinstance(theirs, str)):
            return bool(ours == theirs)
        ours, theirs = folded(str(ours)), folded(str(theirs))
        is_an_id = min(len(ours.split()), len(theirs.split())) == 1 or bare(ours) in target
        return ours == theirs or (is_an_id and bare(ours) == bare(theirs))

    if earlier.predecessor_id and earlier.likeness != case.proposal.likeness:
        return True  # It answers for one that a reviewer changed.
    arguments = map(case.tool.given, (case.action.arguments, earlier.action["arguments"]))
    return earlier.amount_minor == (amount.minor if amount else None) and same(*arguments)


def _heed_rejection(case: Case) -> dict[str, Any]:
    """Send what would run without staff to the role that just rejected an action on its target."""
    if not case.passes or case.verdict.asks_staff_anyway or not case.verdict.target or not case.is_write:
        return {}
    since = case.as_of.now - case.tool.cooldown
    found = sql.row(_REJECTED_ON_TARGET, case.proposal.tool, since, target_key(case.verdict.target))
    if found is None:
        return {}
    rejected_id, role, reason_code = found
    reason = RejectionReason(reason_code).label.lower()
    case.require({role: 1}, f"An action like this on the same target was just rejected ({reason})")
    return {"earlier": str(rejected_id)}
