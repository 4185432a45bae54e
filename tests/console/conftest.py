from functools import cached_property
from types import SimpleNamespace

import pytest
from bs4 import BeautifulSoup
from django.test import Client

from tests.cast import id_of
from tests.fakes.backoffice import BackOffice

PLANS = """
policy: plans
version: 1
agents: {plans_agent: ["*"]}
tools:
  plans.change:
    effect: reversible
    arguments:
      properties:
        plan: {enum: [basic, plus, pro]}
        seats: {type: integer}
        memo: {type: string}
        card: {type: string}
        options: {type: object}
      required: [plan, seats]
    checks:
      - {name: usual size, must: args.seats < 100, flag: LARGE, reason: More seats than most accounts have.}
    rules:
      - {when: args.seats > 1000, then: ask, approvers: {support_manager: 1}, reason: Over 1000 seats}
      - {then: ask, approvers: {support_manager: 1}, reason: Changes what the customer pays, ttl: 4h}
    summary: "Move {{ subject }} to the {{ args.plan }} plan"
    diff: {before: '{"plan": "basic", "seats": 1}', after: '{"plan": args.plan, "seats": args.seats}'}
    amendable: [plan, seats, memo, options]
    redact: [card]
    run: agent
"""
TRIPS = """
policy: trips
version: 1
agents: {travel_agent: ["*"]}
tools:
  trips.change:
    effect: irreversible
    arguments: {properties: {id: {type: string}, flights: {type: array}, pin: {type: string}}}
    facts:
      trip:
        call: desk GET /trips/{id}
        with: {id: args.id}
        link: "{{ trip.desk }}"
        finding: {Cabin: "{{ trip.cabin }}"}
      same:
        call: desk GET /trips/{id}
        with: {id: args.id}
        link: "https://desk.example/pins/{{ args.pin }}"
        finding: The PIN is known
    target: "trip:{{ args.id }}"
    amount: {minor: "130200", currency: USD}
    checks: [{name: the trip exists, must: trip != null, deny: NO_TRIP}]
    rules: [{then: ask, approvers: {support_manager: 1}, reason: Costs over $1000}]
    summary: "Change trip {{ args.id }}"
    diff:
      Flights:
        before: trip.flights
        after: args.flights
        columns: {Flight: "{{ item.number }}", Date: "{{ item.date }}"}
      PIN: "{{ args.pin }}"
      Payment: Charge $1,302.00 to the card ending 4242
    redact: [pin]
    amendable: [flights]
    run: {call: "desk PUT /trips/{id}"}
"""


class Page:
    def __init__(self, response):
        self.response, self.status = response, response.status_code

    @cached_property
    def soup(self):
        return BeautifulSoup(self.response.content, "html.parser")

    def text(self, selector="main"):
        return " ".join(" ".join(part.get_text() for part in self.soup.select(selector)).split())

    @property
    def rows(self):
        return [row["id"].removeprefix("row-") for row in self.soup.select("#rows > li")]

    @property
    def actions(self):
        return [form["id"].removeprefix("form-") for form in self.soup.select("form[id^=form-]")]


class Reviewer:
    """A signed-in browser with no JavaScript."""

    def __init__(self, person):
        self.client = Client()
        self.client.force_login(person)

    def get(self, path="/", **query):
        return Page(self.client.get(path, query or None, follow=True))

    def open(self, request):
        return self.get(f"/requests/{id_of(request)}/")

    def post(self, request, verb, **fields):
        fields.setdefault("action_hash", request["action_hash"])
        return Page(self.client.post(f"/requests/{id_of(request)}/{verb}/", fields, follow=True))


@pytest.fixture
def as_(cast):
    return Reviewer


@pytest.fixture
def manager(cast):
    return Reviewer(cast.manager)


@pytest.fixture
def refund(gate):
    gate.apply("refunds")
    agent = gate.agent("support_agent", name="support-bot")

    def propose(rupees=2000, customer="cus_3391", **envelope):
        return agent.refund(gate.duplicate_charge(rupees, customer=customer), customer, **envelope)

    propose.agent = agent
    return propose


@pytest.fixture
def change_plan(gate):
    gate.apply(PLANS)
    agent = gate.agent("plans_agent", name="plans-bot")

    def propose(customer="cus_1", *, envelope=None, **arguments):
        return agent.propose("plans.change", {"plan": "pro", "seats": 5} | arguments, customer, **envelope or {})

    propose.agent = agent
    return propose


@pytest.fixture
def bank(gate):
    with BackOffice() as office:
        gate.connect(bank={"type": "http", "base_url": office.url})
        gate.apply("operations")
        agent = gate.agent("ops_agent", name="ops-bot")

        def transfer(to="acct_9", amount_minor=2_500_000):
            return agent.propose("bank.transfer", {"to": to, "amount_minor": amount_minor}, "treasury")

        yield SimpleNamespace(office=office, agent=agent, transfer=transfer)


@pytest.fixture
def trips(gate):
    trip = {"cabin": "economy", "flights": [{"number": "HA1", "date": "2030-05-01"}], "desk": "https://desk.example/T1"}
    with BackOffice() as office:
        office.records["/trips/T1"] = trip
        gate.connect(desk={"type": "http", "base_url": office.url})
        gate.apply(TRIPS)
        agent = gate.agent("travel_agent", name="travel-bot")

        def change(number="HA2", *, pin="a b/9137", **envelope):
            flights = [{"number": number, "date": "2030-05-01"}]
            return agent.propose("trips.change", {"id": "T1", "flights": flights, "pin": pin}, "maya", **envelope)

        yield SimpleNamespace(record=trip, agent=agent, change=change)
