"""Keeping the ledger current, by command and by API."""

from datetime import timedelta

import pytest

from audit.models import Entry
from common.errors import Conflict, Refusal
from ledger.models import Order, Payment, Refund
from tests.cast import EXAMPLES
from tests.ledger.books import PAID_AT, row, stock

SAMPLE = EXAMPLES / "payments.csv"
PAYMENT = row().model_dump(mode="json", exclude={"row"})

pytestmark = pytest.mark.usefixtures("db")


def book():
    return [list(model.objects.order_by("id").values()) for model in (Order, Payment, Refund)]


def test_loading_a_file_twice_changes_nothing(cli):
    assert "New payments: 7. New orders: 4." in cli("ledger", "import", SAMPLE).stdout
    before = book()
    assert "New payments: 0." in cli("ledger", "import", SAMPLE).stdout
    assert book() == before and Entry.objects.filter(event="LEDGER_IMPORTED").count() == 1


def test_a_role_without_temporary_tables_is_told_what_to_grant(superuser):
    superuser.execute("REVOKE TEMPORARY ON DATABASE secondkey FROM PUBLIC, secondkey")
    try:
        with pytest.raises(Refusal, match="GRANT TEMPORARY"):
            stock()
    finally:
        superuser.execute("GRANT TEMPORARY ON DATABASE secondkey TO PUBLIC")


def test_a_bad_last_row_loads_nothing(cli, tmp_path):
    (tmp_path / "bad.csv").write_text(SAMPLE.read_text() + "9,c,1.00,INR,p,lots,4242,2026-12-24T02:12:20Z,none\n")
    done = cli("ledger", "import", tmp_path / "bad.csv", check=False)
    assert done.returncode == 1 and "Row 9, amount" in done.stderr and book() == [[], [], []]


def test_a_new_payment_or_signal_raises_the_orders_version_and_silence_changes_nothing():
    stock()
    stock(row(payment_id="pay_2"))
    stock(row(fraud_signal="high"))
    stock(row())
    assert Order.objects.values_list("version", "fraud_signal").get() == (3, "high")


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(
    ("changes", "what"),
    [
        ({"captured_minor": 1}, "payment pay_1 has a different amount"),
        ({"captured_at": PAID_AT + timedelta(days=1)}, "payment pay_1 has a different time"),
        ({"order_id": "2"}, "payment pay_1 has a different order"),
        ({"customer_id": "cus_2", "payment_id": "pay_2"}, "order 1 has a different customer"),
        ({"currency": "USD", "payment_id": "pay_2"}, "order 1 has a different currency"),
        ({"refunded_minor": 200001}, "more is refunded"),
    ],
)
def test_a_row_that_contradicts_another_or_the_ledger_is_refused(known, changes, what):
    if known:
        stock()
    before = book()
    with pytest.raises(Conflict, match=f"Row 2: {what}"):
        stock(*([] if known else [row()]), row(row=2, **changes))
    assert book() == before


def test_refunds_made_elsewhere_are_caught_up_with_and_never_undone():
    for total in (500, 500, 800, 100):
        stock(row(refunded_minor=total))
    assert sorted(Refund.objects.values_list("amount_minor", flat=True)) == [300, 500]


def test_a_refund_by_hand_is_audited_and_stays_within_the_payment(cli):
    stock()
    assert "₹1,500.00 is left" in cli("ledger", "refund", "pay_1", "500.00").stdout
    assert Entry.objects.get(event="LEDGER_REFUNDED_BY_HAND").details["amount_minor"] == 50000
    for payment, amount, cause in [
        ("pay_1", "1500.01", "more than is left"),
        ("pay_1", "0", "more than zero"),
        ("pay_1", "1,000", "not an amount"),
        ("pay_9", "1", "no payment pay_9"),
    ]:
        assert cause in cli("ledger", "refund", payment, amount, check=False).stderr
    assert Order.objects.get().version == 2


def test_an_export_holds_no_formula_and_loads_back_as_it_was(cli, tmp_path):
    dinars = {"currency": "KWD", "total_minor": 1250, "captured_minor": 1250}
    stock(row(customer_id="=cmd()", refunded_minor=5), row(order_id="2", payment_id="pay_2", **dinars))
    text, before = cli("ledger", "export").stdout, book()
    assert text.splitlines()[:2] == [
        SAMPLE.read_text().splitlines()[0] + ",refunded",
        "1,'=cmd(),2000.00,INR,pay_1,2000.00,4242,2026-12-28T04:30:05+00:00,none,0.05",
    ]
    (tmp_path / "export.csv").write_text(text)
    cli("ledger", "import", tmp_path / "export.csv")
    assert book() == before


def test_a_shop_loads_payments_through_the_api(gate):
    shop = gate.agent("ledger_writer", name="shop")
    assert shop.post("/ledger/payments", {"payments": [PAYMENT]}).json()["payments_added"] == 1
    assert shop.post("/ledger/payments", {"payments": [PAYMENT]}).json()["payments_added"] == 0
    assert Entry.objects.get(event="LEDGER_IMPORTED").actor == "agent:shop"
    for changes, status in [
        ({"captured_minor": 5}, 409),
        ({"captured_minor": "5"}, 422),
        ({"currency": "XYZ"}, 422),
        ({"captured_at": "20261228"}, 422),
        ({"customer_id": "\x1b[2J"}, 422),
        ({"captured_at": "2026-12-28T10:00:00"}, 422),
        ({"captured_at": "0001-01-01T00:00:00+05:30"}, 422),
    ]:
        assert shop.post("/ledger/payments", {"payments": [PAYMENT | changes]}).status_code == status


def test_neither_another_agent_nor_a_session_key_can_write_the_ledger(gate):
    session = gate.agent("ledger_writer")
    session.key = session.post("/sessions", {"on_behalf_of": "cus_1"}).json()["key"]
    for caller in (gate.agent("support_agent"), session):
        assert caller.post("/ledger/payments", {"payments": [PAYMENT]}).status_code == 403
    assert not Payment.objects.exists()
