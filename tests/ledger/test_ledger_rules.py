"""What the database refuses by itself, whoever writes the SQL."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from uuid import uuid4

import psycopg
import pytest
from django.conf import settings

from ledger.models import Order, Payment, Refund
from tests.ledger.books import row, stock

REFUND = "INSERT INTO ledger_refund (payment_id, amount_minor) VALUES ('pay_1', %s)"


@pytest.fixture
def by_hand(db):
    stock(row(), row(payment_id="pay_2"))
    with psycopg.connect(settings.DATABASE_URL, autocommit=True) as connection:
        connection.execute(REFUND, [150000])
        yield connection


@pytest.mark.parametrize(
    ("statement", "rule"),
    [
        (REFUND % 50001, "no_over_refund"),
        (f"{REFUND % 30000}, ('pay_1', 30000)", "no_over_refund"),
        (REFUND % -1, "refund_is_positive"),
        (
            "INSERT INTO ledger_refund (payment_id, amount_minor, status) VALUES ('pay_1', 50001, 'reserved')",
            "no_over_refund",
        ),
        ("INSERT INTO ledger_refund (payment_id, amount_minor) VALUES ('later', 1)", "refund_has_payment"),
        ("UPDATE ledger_refund SET amount_minor = 200001", "refund_is_fixed"),
        ("UPDATE ledger_refund SET payment_id = 'pay_2'", "refund_is_fixed"),
        ("UPDATE ledger_refund SET status = 'failed'", "refund_status_follows_provider"),
        ("DELETE FROM ledger_refund", "refunds_are_kept"),
        ("UPDATE ledger_payment SET refunded_minor = 0", "totals_match_refunds"),
        ("UPDATE ledger_payment SET reserved_minor = -100000", "totals_match_refunds"),
        ("UPDATE ledger_payment SET captured_minor = 900000", "refunded_payment_is_fixed"),
        ("DELETE FROM ledger_payment WHERE id = 'pay_1'", "refunded_payment_is_fixed"),
        ("UPDATE ledger_order SET currency = 'USD'", "currency_is_fixed"),
        (
            "INSERT INTO ledger_payment (id, order_id, captured_minor, refunded_minor, card_last4, captured_at)"
            " VALUES ('p', '1', 5, -5, '', now())",
            "payment_starts_unrefunded",
        ),
        ("UPDATE ledger_credit SET amount_minor = 1", "credits_are_kept"),
        ("DELETE FROM ledger_reversal", "reversals_are_kept"),
    ],
)
def test_hand_written_sql_cannot_bend_the_books(by_hand, statement, rule):
    with pytest.raises(psycopg.IntegrityError) as refused:
        by_hand.execute(statement)
    assert refused.value.diag.constraint_name == rule
    assert Payment.objects.get(id="pay_1").refunded_minor == 150000


def test_a_temporary_table_cannot_stand_in_for_the_refunds(by_hand):
    by_hand.execute("CREATE TEMPORARY TABLE ledger_refund (LIKE public.ledger_refund)")
    with pytest.raises(psycopg.IntegrityError, match="no_over_refund"):
        by_hand.execute("INSERT INTO public.ledger_refund (payment_id, amount_minor) VALUES ('pay_1', 60000)")


def test_even_the_owner_cannot_empty_the_refunds(by_hand, owner):
    with pytest.raises(psycopg.IntegrityError, match="refunds_are_kept"):
        owner.execute("TRUNCATE ledger_refund")


@pytest.mark.parametrize(("column", "rule"), [("request_id", "a_request"), ("idempotency_key", "a_key")])
def test_a_request_and_a_key_each_make_one_refund(by_hand, column, rule):
    statement = f"INSERT INTO ledger_refund (payment_id, amount_minor, {column}) VALUES (%s, 1, '{uuid4()}')"
    by_hand.execute(statement, ["pay_1"])
    with pytest.raises(psycopg.IntegrityError, match=f"one_refund_for_{rule}"):
        by_hand.execute(statement, ["pay_2"])


def test_a_refund_raises_the_orders_version(by_hand):
    by_hand.execute(REFUND, [1])
    assert Order.objects.get().version == 3


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_concurrent_refunds_never_add_up_to_more_than_was_paid(by_hand, isolation):
    together = Barrier(8)

    def refund(_):
        with psycopg.connect(settings.DATABASE_URL) as connection:
            connection.execute(f"SET TRANSACTION ISOLATION LEVEL {isolation}; SELECT count(*) FROM ledger_refund")
            together.wait()
            try:
                connection.execute(REFUND, [30000])
                connection.execute("SELECT pg_sleep(0.05)")
            except (psycopg.IntegrityError, psycopg.errors.SerializationFailure):
                return False
            return True

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(refund, range(8))) == 1
    assert Payment.objects.get(id="pay_1").refunded_minor == sum(r.amount_minor for r in Refund.objects.all()) == 180000
