"""The sample people whom tests share, and a gate that runs in the test's own process, on the real database."""

import itertools
import json
from datetime import timedelta
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from uuid import UUID

import pytest
from django.contrib.auth.hashers import make_password
from django.test import Client

from accounts.agents import add_agent
from accounts.models import Person
from audit.events import OPERATOR
from audit.models import Entry
from common import sql
from tests.support.users import PASSWORD

EXAMPLES = Path(__file__).parents[1] / "examples"
CUSTOMER = "cus_3391"
PEOPLE = {
    "manager": ("meera", ["support_manager"]),
    "other_manager": ("mateo", ["support_manager"]),
    "lead": ("lena", ["support_lead"]),
    "other_lead": ("maya", ["support_lead"]),
    "finance": ("farid", ["finance"]),
    "other_finance": ("fen", ["finance"]),
    "analyst": ("anika", ["fraud_analyst"]),
    "admin": ("ada", ["admin"]),
    "other_admin": ("arun", ["admin"]),
    "auditor": ("audrey", ["auditor"]),
    "outsider": ("otto", []),
}


@cache
def _password_hash():
    return make_password(PASSWORD)


@pytest.fixture
def cast(db):
    people = Person.objects.bulk_create(
        Person(username=name, email=f"{name}@example.com", roles=list(roles), password=_password_hash())
        for name, roles in PEOPLE.values()
    )
    return SimpleNamespace(**dict(zip(PEOPLE, people, strict=True)))


@pytest.fixture
def gate(db, home, settings):
    from connectors import registry

    settings.RATE_LIMIT = 100_000
    registry.reload()
    yield Gate(home)
    registry.reload()


@cache
def _loaded(text):
    from policy.files.source import load_policy

    return load_policy(text, "policy.yaml")


def id_of(request):
    return UUID(request["id"]) if isinstance(request, dict) else request.id


class Gate:
    """Requests are the API's dicts. Nothing runs until `work` is called, since there is no worker."""

    def __init__(self, home):
        self.home = home
        self._numbers = itertools.count(1)

    def connect(self, **connectors):
        """Declares connectors, as in connectors.yaml."""
        from connectors import registry

        (self.home / "connectors.yaml").write_text(json.dumps(connectors))
        registry.reload()

    def apply(self, policy):
        """Its text, or the name of one in examples/."""
        from approvals.authority.policies import apply_policy

        text = policy if "\n" in policy else (EXAMPLES / f"{policy}.yaml").read_text()
        return apply_policy(_loaded(text), by=OPERATOR)

    def agent(self, *roles, name=None, team=""):
        return Agent(*add_agent(name or f"bot{next(self._numbers)}", roles, team=team, by=None))

    def duplicate_charge(self, rupees=2000, *, customer=CUSTOMER, fraud_signal="none"):
        """A new order that was charged twice. Returns the arguments that refund the second charge."""
        from ledger.importing import Row, load

        order, minor = f"order-{next(self._numbers)}", rupees * 100
        charge = {"order_id": order, "customer_id": customer, "total_minor": minor, "currency": "INR"}
        charge |= {"captured_minor": minor, "card_last4": "4242", "captured_at": sql.now()}
        rows = [Row(row=n, payment_id=f"{order}_{x}", fraud_signal=fraud_signal, **charge) for n, x in enumerate("ab")]
        load(rows, by=OPERATOR)
        return {"order_id": order, "payment_id": f"{order}_b", "amount_minor": minor, "currency": "INR"}

    def load(self, request):
        from approvals.core.store import load

        return load(id_of(request))

    def vote(self, request, person, decision, **more):
        from approvals.review.voting import vote

        more.setdefault("action_hash", self.load(request).action_hash)
        return vote(id_of(request), by=person, decision=decision, **more)

    def approve(self, request, person):
        return self.vote(request, person, "approve")

    def reject(self, request, person, reason_code="not_justified", **more):
        return self.vote(request, person, "reject", reason_code=reason_code, **more)

    def work(self):
        """What the scheduler and a worker would do, until nothing more is due."""
        from approvals.authority import policies
        from approvals.batches import voting
        from approvals.execution import execute, sweep
        from approvals.review import lapses

        policies.replace_outdated()
        lapses.replace_lapsed()
        sweep.keep_time()
        for _ in range(20):
            voting.vote_while_there_is_room()
            due = [request_id for lane in sweep.due_work().values() for request_id in lane]
            if not due:
                return
            for request_id in due:
                execute.work_on(request_id)
        raise AssertionError("Work is still due after 20 rounds.")

    def postpone(self, request):
        """As when its back-off has grown long."""
        from approvals.core.transition import Change

        request = self.load(request)
        Change().set(request, due_at=request.as_of.now + timedelta(hours=1)).commit()

    def events(self, request):
        return list(Entry.objects.filter(request_id=id_of(request)).order_by("seq").values_list("event", flat=True))

    def bypass_checks(self, request):
        attempts = Entry.objects.filter(request_id=id_of(request), event="BYPASS_ATTEMPT").order_by("seq")
        return [attempt.details["check"] for attempt in attempts]


class Agent:
    """Calls the real API. `get` and `post` return responses, and the rest return requests."""

    def __init__(self, record, key):
        self.record, self.key = record, key

    def get(self, path, **query):
        return Client().get(f"/api/v1{path}", query, headers={"Authorization": f"Bearer {self.key}"})

    def post(self, path, body, headers=None):
        headers = {"Authorization": f"Bearer {self.key}"} | (headers or {})
        return Client().post(f"/api/v1{path}", body, content_type="application/json", headers=headers)

    def propose(self, tool, arguments, subject=CUSTOMER, *, headers=None, **envelope):
        body = {"tool": tool, "arguments": arguments, "on_behalf_of": subject, **envelope}
        return _ok(self.post("/requests", body, headers))

    def refund(self, arguments, subject=CUSTOMER, **envelope):
        return self.propose("payments.refund_create", arguments, subject, **envelope)

    def read(self, request, **query):
        return _ok(self.get(f"/requests/{id_of(request)}", **query))

    def act(self, request, verb, **body):
        return self.post(f"/requests/{id_of(request)}/{verb}", body)

    def try_claim(self, request, **changes):
        return self.act(request, "claim", tool=request["tool"], arguments=request["arguments"] | changes)

    def claim(self, request):
        return _ok(self.try_claim(request))

    def report(self, claimed, outcome="succeeded", result=None):
        return _ok(self.act(claimed, "report", claim_token=claimed["claim_token"], outcome=outcome, result=result))


def _ok(response):
    assert response.status_code == 200, response.content
    return response.json()
