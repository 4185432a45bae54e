import unicodedata
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection

from accounts.names import folded
from common.spelling import bare

RESPELT = ["a101", "#A101", " A101", "A101\n", "\uff21101", "A101\u200b", "A-0101", "Á\u3164\u0661\u0660\u0661"]
PADDED = " " * 400 + "A101"


@pytest.mark.parametrize("spelling", RESPELT)
def test_spellings_of_one_id_fold_alike(spelling):
    assert bare(spelling) == bare("A101")


def test_other_ids_stay_apart():
    ids = ["A101", "A1010", "A11", "B101", "101", "0", "", "注文101", "注番101"]
    assert len(set(map(bare, ids))) == len(ids)


@pytest.mark.parametrize("spelling", ["#a101\u200b", PADDED], ids=["respelt", "padded"])
def test_a_respelt_target_waits_for_the_action_that_is_running_on_it(payer, bank, spelling):
    bank.faults.append("lose_request")
    assert payer.after_work(payer.transfer(to=payer.account("A101")))["state"] == "RECONCILING"
    assert payer.after_work(payer.transfer(4000, to=payer.account(spelling)))["state"] == "APPROVED"
    assert payer.after_work(payer.transfer(4000, to=payer.account("A102")))["state"] == "VERIFIED"


def test_a_rejection_holds_for_every_spelling_of_its_target(gate, payer, cast):
    gate.reject(payer.transfer(20000, to=payer.account("A101")), cast.lead)
    assert payer.transfer(to=payer.account("a-101"))["approvers"] == {"support_lead": 1}


CAPPED = """
policy: capped
version: 1
agents: {bot: [pay]}
caps: {daily: {per: %s, daily_amount: {USD: 100}}}
tools:
  pay:
    effect: irreversible
    arguments: {additionalProperties: true}
    target: "order:{{ args.id }}"
    amount: {minor: args.cents, currency: USD}
    caps: [daily]
    rules: [{then: allow}]
    run: agent
"""


@pytest.fixture(params=["subject", "target"])
def pay(request, gate):
    gate.apply(CAPPED % request.param)
    bot = gate.agent("bot")

    def pay(spelling, cents):
        return bot.propose("pay", {"id": spelling, "cents": cents}, spelling)

    pay.bot = bot
    return pay


def test_every_spelling_shares_one_cap(pay):
    assert pay("A101", 60)["state"] == pay("A102", 60)["state"] == "APPROVED"
    assert {pay(spelling, 50)["verdict"]["code"] for spelling in ("a101", "#A101", "\uff21101\u200b")} == {"DAILY_CAP"}


def test_counters_that_were_kept_for_each_spelling_are_added_together(pay, monkeypatch):
    with monkeypatch.context() as release_0_1_0:
        release_0_1_0.setattr("policy.decision.caps.bare", str)
        first, second, _ = pay("A101", 40), pay("#a101", 30), pay("a101", 20)
    with connection.schema_editor() as editor:
        import_module("approvals.migrations.0009_caps_of_any_spelling").merge(apps, editor)

    assert pay("A101", 11)["verdict"]["code"] == "DAILY_CAP"
    assert pay.bot.claim(first)["state"] == "EXECUTING"
    pay.bot.act(second, "cancel")
    assert [pay("A101", cents)["state"] for cents in (41, 39)] == ["BLOCKED", "APPROVED"]


@pytest.mark.parametrize("fold", [bare, folded])
def test_a_long_run_of_accents_is_never_put_in_order_whole(fold, monkeypatch):
    """That takes minutes for the longest text that a body can hold."""
    lengths, normalize = [], unicodedata.normalize
    monkeypatch.setattr(unicodedata, "normalize", lambda form, text: lengths.append(len(text)) or normalize(form, text))
    assert fold("X" + "\u0301\u0316" * 5000).startswith("x") and 0 < max(lengths) <= 1000
