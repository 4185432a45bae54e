"""The outside world: Stripe, and a bank that ignores idempotency keys. Their books are the judge."""

import random
from collections import defaultdict
from typing import Any

from tests.fakes.backoffice import BackOffice, Received
from tests.fakes.stripe_api import NETWORK_FAULTS, FakeStripe

TIMEOUT_SECONDS = 2
# A network that delivers a call twice to a bank with no keys pays twice, whoever sent it.
BANK_FAULTS = [fault for fault in NETWORK_FAULTS if fault != "deliver_twice"]


class Bank(BackOffice):
    def misbehave(self, share: float, seed: int = 0) -> None:
        self.share, self.random = share, random.Random(seed)

    def next_fault(self, call: Received) -> str | None:
        return self.random.choice(BANK_FAULTS) if self.random.random() < self.share else None


class Providers:
    def __init__(self, stripe: FakeStripe, bank: Bank) -> None:
        self.stripe, self.bank = stripe, bank
        stripe.hang_seconds = bank.hang_seconds = TIMEOUT_SECONDS + 1
        self.misbehave(0)

    def misbehave(self, share: float, seed: int = 0) -> None:
        self.stripe.misbehave(share, seed)
        self.bank.misbehave(share, seed)

    def declarations(self) -> dict[str, Any]:
        timeout = {"timeout": f"{TIMEOUT_SECONDS}s"}
        return {
            "stripe": self.stripe.declaration | timeout,
            "ledger": {"type": "ledger", "provider": "stripe"},
            "bank": {"type": "http", "base_url": self.bank.url} | timeout,
        }

    def has_paid(self, payee: str, request_id: str) -> bool:
        if charge := self.stripe.charges.get(payee):
            return bool(charge["amount_refunded"])
        return f"/transfers/{request_id}" in self.bank.records

    def payments(self) -> dict[str, list[int]]:
        """Every amount that has left, by payee."""
        paid = defaultdict(list)
        with self.stripe.lock, self.bank.lock:
            for refund in self.stripe.refunds.values():
                paid[refund["charge"]].append(refund["amount"])
            for transfer in self.bank.effects:
                paid[transfer.fields["to"]].append(transfer.fields["cents"])
        return dict(paid)
