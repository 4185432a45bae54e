from django.db import transaction

from audit import chain
from audit.events import Actor, Event
from common import money
from common.errors import Refusal
from ledger import book
from ledger.models import Refund


def record_refund(payment_id: str, amount: str, *, by: Actor) -> Refund:
    """Record a refund that staff have already made. Nothing is sent to a provider."""
    if not payment_id.isprintable():
        raise Refusal("That is not a payment's id.")
    currency = book.currency_of(payment_id)
    amount_minor = money.to_minor(amount, currency)
    if amount_minor <= 0:
        raise Refusal("A refund must be more than zero.")
    with book.within_the_payment(), transaction.atomic():
        refund = Refund.objects.create(payment_id=payment_id, amount_minor=amount_minor)
        detail = {"refund": refund.id, "payment": payment_id, "amount_minor": amount_minor, "currency": currency}
        chain.record(Event.LEDGER_REFUNDED_BY_HAND, by, detail=detail)
    return refund
