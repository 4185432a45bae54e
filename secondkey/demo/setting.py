"""The demo's sample people, policies and orders."""

from datetime import timedelta

from django.contrib.auth.hashers import make_password

from accounts.models import Person
from accounts.people import add_person
from approvals.policies import apply_policy
from audit.events import OPERATOR
from common import sql
from ledger.importing import Row, load
from policy.source import read_policy
from secondkey import ROOT

POLICIES = ("refunds", "goodwill", "operations", "support")

# name → (role, what there is to see)
PEOPLE = {
    "meera": ("support_manager", "start here: order 8472 is waiting for her"),
    "lena": ("support_lead", "a large transfer, which needs her and finance"),
    "farid": ("finance", "the other seat on that transfer"),
    "anika": ("fraud_analyst", "a flagged order, and Meera's queue by delegation"),
    "audrey": ("auditor", "everything, including what was blocked or ran alone"),
    "ada": ("admin", "people, agents, policies and the emergency stop"),
    "arun": ("admin", "the second admin that a policy change needs"),
}

# order → (customer, rupees, card, days ago, fraud signal). Each was charged twice.
ORDERS = {
    "8472": ("cus_3391", 2000, "4242", 2, "none"),
    "8510": ("cus_3391", 800, "4242", 1, "none"),
    "8561": ("cus_7004", 650, "1881", 1, "high"),
    "8604": ("cus_6218", 1499, "0077", 3, "none"),
    "8637": ("cus_2450", 1800, "5556", 4, "none"),
    "8655": ("cus_9182", 1250, "3184", 1, "none"),
}


def add_people(password: str) -> dict[str, Person]:
    for name, (role, _) in PEOPLE.items():
        add_person(name, f"{name}@example.com", roles=[role], full_name=f"{name.title()} (sample)", by=None)
    Person.objects.update(password=make_password(password))  # hashed once, since that is slow on purpose
    return {person.username: person for person in Person.objects.all()}


def apply_policies() -> None:
    for name in POLICIES:
        apply_policy(read_policy(ROOT / "examples" / f"{name}.yaml"), by=OPERATOR)


def add_orders() -> None:
    now = sql.now().replace(microsecond=0)
    charges = [
        Row(
            row=number,
            order_id=order,
            customer_id=customer,
            total_minor=rupees * 100,
            currency="INR",
            payment_id=f"pay_{order}_{letter}",
            captured_minor=rupees * 100,
            card_last4=card,
            captured_at=now - timedelta(days=days_ago, seconds=seconds_earlier),
            fraud_signal=signal,
        )
        for number, (order, (customer, rupees, card, days_ago, signal)) in enumerate(ORDERS.items(), 1)
        for letter, seconds_earlier in (("a", 41), ("b", 0))
    ]
    load(charges, by=OPERATOR)
