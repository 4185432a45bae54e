"""The seven promises, checked after every step of seeded random runs.

For the long run: PROMISE_STEPS=100000 uv run pytest tests/promises -k promises_hold -s
"""

import itertools
import os
from functools import partial

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from approvals.batches import groups, voting
from approvals.core import caps
from approvals.core.transition import Change
from approvals.duty import rota
from approvals.execution import revalidate, start
from approvals.models import Request
from audit import restored
from tests.fakes.unruly_bank import UnrulyBank
from tests.promises import interruptions
from tests.promises.machine import Days, DaysWithCards

STEPS = int(os.environ.get("PROMISE_STEPS", "500"))
MOST_STEPS_TO_CATCH = 3000


@pytest.fixture
def run_days(gate, clock, superuser, reset_script, redis_client, monkeypatch):
    interruptions.install(monkeypatch)
    for remembered in ("TRUSTED_FOR_SECONDS", "SIGN_AGAIN_SECONDS"):  # The clock jumps, and these are in real time.
        monkeypatch.setattr(restored, remembered, 0)

    def reset(idempotent):
        superuser.execute(reset_script)
        redis_client.flushall()
        (gate.home / "audit" / "checkpoints.jsonl").unlink(missing_ok=True)  # or the empty log would look restored
        for record in (bank.records, bank.effects, bank.replies, bank.received, bank.faults, bank.read_faults):
            record.clear()
        bank.queued, bank.unrouted = [], None
        if idempotent != bank.honours_keys or not (gate.home / "connectors.yaml").exists():
            bank.honours_keys = idempotent
            gate.connect(bank={"type": "http", "base_url": bank.url, "timeout": "5s", "idempotent": idempotent})

    def run(steps, machine, until=None):
        options = settings(
            max_examples=4,
            stateful_step_count=10 if until else 50,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        )
        Days.steps_taken, Days.reached = 0, set()
        for batch in itertools.count():
            if Days.steps_taken >= steps or until in Days.reached:
                break
            run_state_machine_as_test(seed(batch)(partial(machine, gate, bank, clock, reset)), settings=options)

    with UnrulyBank() as bank:
        yield run


def test_the_promises_hold_whatever_happens(run_days):
    run_days(STEPS, DaysWithCards)
    print(f"{Days.steps_taken:,} steps reached {sorted(Days.reached)}")
    assert Days.reached >= {"VERIFIED", "RECONCILING", "SUPERSEDED", "EXPIRED", "BLOCKED", "CANCELLED"}


LONG_WAYS = {
    "CONFIRMED": ["propose_with_a_card", "a_card_is_answered", "work"],
    "BATCH": ["a_batch_is_decided", "batches_go_on", "work"],
    "CHAIN": ["a_request_goes_along_the_chain"],
}


@pytest.mark.parametrize("way", LONG_WAYS)
def test_an_action_can_run_by_each_long_way(run_days, way):
    """A short random run seldom goes the whole of one."""
    run_days(MOST_STEPS_TO_CATCH, keeping_to(*LONG_WAYS[way]), until=way)
    assert way in Days.reached


class EqualToAll:
    def __ne__(self, other):
        return False


def without_the_hash_check(monkeypatch):
    monkeypatch.setattr(revalidate, "digest", lambda _: EqualToAll())


def without_the_target_lock(monkeypatch):
    monkeypatch.setattr(start, "_take_target", lambda _: None)


def without_the_order_of_steps(monkeypatch):
    monkeypatch.setattr(start, "_wait_for_step_before", lambda _: None)


def without_the_customers_seat(monkeypatch):
    monkeypatch.setattr(Request, "confirmed", True)
    monkeypatch.setattr(Request, "awaits_subject", False)


def without_the_second_person(monkeypatch):
    alike = groups.alike
    monkeypatch.setattr(groups, "alike", lambda example: alike(example)._replace(second_roles=[]))


def without_the_stop_of_a_batch(monkeypatch):
    monkeypatch.setattr(voting, "_is_stopped", lambda _: False)


def without_the_order_of_a_chain(monkeypatch):
    monkeypatch.setattr(Request, "stand_ins", Request.escalation_chain)


def without_counting_who_is_on_duty(monkeypatch):
    cover = rota.cover
    monkeypatch.setattr(rota, "cover", lambda as_of, roles, *more: cover(as_of, set(roles) - {"lead"}, *more))


def without_the_cap_condition(monkeypatch):
    monkeypatch.setattr(caps.Movements.take, "__kwdefaults__", {"must_fit": False})


def without_the_rolling_caps_condition(monkeypatch):
    def unchecked(movements):
        return [each | {"must_fit": each["must_fit"] and "since" not in each} for each in in_order(movements)]

    in_order = caps.Movements.in_order
    monkeypatch.setattr(caps.Movements, "in_order", unchecked)


def without_the_fencing_token(monkeypatch):
    def commit_whatever_has_happened(change):
        if "revision" in change._parts:
            change._parts["revision"] = Request.objects.get(pk=change._parts["id"]).revision
        commit(change)

    commit = Change.commit.__wrapped__
    monkeypatch.setattr(Change, "commit", interruptions.between_steps(commit_whatever_has_happened))


def keeping_to(*rules):
    """Days on which only these things happen, so that a weakness is met soon."""

    def plain(name):
        return lambda self, *args, **kwargs: getattr(DaysWithCards, name)(self, *args, **kwargs)

    declared = (name for each in DaysWithCards.__mro__[:4] for name, value in vars(each).items() if callable(value))
    always = {"__init__", "open_the_gate", "the_promises_hold", *rules}
    return type("FocusedDays", (DaysWithCards,), {name: plain(name) for name in declared if name not in always})


CONTROLS = {
    without_the_hash_check: ("on other facts", ["an_account_changes_hands_after_the_approval"]),
    without_the_target_lock: ("two actions on one target", ["two_actions_meet_on_one_target", "resume_all"]),
    without_the_order_of_steps: ("out of turn", ["a_small_step_follows_one_that_needs_people"]),
    without_the_customers_seat: ("without the customer's yes", ["propose_with_a_card", "work"]),
    without_the_second_person: ("without its second person", ["a_batch_is_decided"]),
    without_the_stop_of_a_batch: ("after it was stopped", ["a_batch_is_stopped_while_a_vote_is_on_its_way"]),
    without_the_order_of_a_chain: ("before its turn", ["the_chain_tries_to_approve"]),
    without_counting_who_is_on_duty: ("escalated early", ["the_shift_changes"]),
    without_the_cap_condition: ("cap was overspent", ["propose_two_at_once"]),
    without_the_rolling_caps_condition: ("rolling cap was overspent", ["propose_two_at_once_for_one_account"]),
    without_the_fencing_token: (
        "ran twice|claimed twice|cannot go from|cap_use_is_not_negative|cap's count",
        ["propose", "deliver_twice", "claim", "cancel", "work", "resume_all"],
    ),
}


@pytest.mark.parametrize("weaken", CONTROLS)
def test_removing_a_safeguard_is_caught(run_days, monkeypatch, weaken):
    broken, rules = CONTROLS[weaken]
    weaken(monkeypatch)
    with pytest.raises(Exception, match=broken):
        run_days(MOST_STEPS_TO_CATCH, keeping_to(*rules))
