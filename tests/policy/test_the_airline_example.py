"""What examples/airline.yaml shows the customer. Its own `tests` cover its verdicts, and lend their data."""

import pytest

from policy.decision.dry_run import as_shown, dry_run, run_tests
from policy.display import as_text
from policy.files.advice import warnings
from tests.policy.kit import NOW, case, example

POLICY = example("airline")
TESTS = {test.name: test for test in POLICY.tests}
BOOK, MOVE, CANCEL = (
    TESTS[name]
    for name in (
        "a booking within the rules goes to the customer",
        "a flight that is kept keeps its fare",
        "within 24 hours it can go",
    )
)


def shown(test, **facts):
    who = {"tool": test.tool, "subject": test.subject, "attributes": test.attributes, "signals": test.signals}
    given = case(POLICY, test.arguments, test.facts | facts, **who)
    return as_shown(dry_run(*given), *given)


def card(test, **facts):
    _, evidence = shown(test, **facts)
    return [evidence.confirm, *as_text(evidence.diff).splitlines()]


def flight(origin, destination, leaves, lands, fare, seats=4):
    times = {"scheduled_departure_time_est": f"{leaves}:00", "scheduled_arrival_time_est": f"{lands}:00"}
    sale = {"prices": {"economy": fare}, "available_seats": {"economy": seats}}
    return BOOK.facts["wanted"][0] | {"origin": origin, "destination": destination} | times | sale


def test_it_passes_its_own_tests_and_reads_every_write_back():
    assert not warnings(POLICY) and [trial for trial in run_tests(POLICY, NOW) if trial.failure] == []
    writes = {name for name, tool in POLICY.tools.items() if tool.effect != "read"}
    assert writes == {test.tool for test in POLICY.tests}
    assert all(POLICY.tools[name].definition.verify for name in writes)


@pytest.mark.parametrize("name", [name for name, test in TESTS.items() if test.expect.approvers])
def test_whatever_it_asks_about_can_be_put_into_words(name):
    verdict, evidence = shown(TESTS[name])
    assert evidence, verdict.error


def test_a_bookings_card_says_what_is_bought_and_what_pays_for_it():
    assert card(BOOK) == [
        "Book a new trip, BOS to SEA, one way, for Ines Okafor? You will be charged $380.00.",
        "⚠ Second trip: This does not replace your trip R1.",
        "⚠ Certificate: You lose the $20.00 of it that is not spent.",
        "Journey: Route · Times · Takes",
        "  BOS → ORD → SEA, with a stop · Mar 9 08:00 to Mar 9 16:00 · 8h 0m",
        "Cabin: economy",
        "Checked bags: 3 (2 allowed free)",
        "Insurance: Yes",
        "Payment: Charge $80.00 to certificate 1 (holds $100.00). Charge $300.00 to visa credit card ending 4242",
        "Not used: certificate 2 (holds $300.00), gift card 1 (holds $20.00)",
        "Passengers: Name · Born",
        "  Ines Okafor · 1988-02-11",
        "Flights: Flight · Date · Leaves (EST) · Lands",
        "  K1 BOS → ORD · 2030-03-09 · 08:00 · 10:30",
        "  K2 ORD → SEA · 2030-03-09 · 12:00 · 16:00",
        "Your other trips on these days: Trip · Flights · For",
        "  R1 · BOS → ORD on 2030-03-09, ORD → SEA on 2030-03-09 · Ines Okafor",
    ]


def test_booking_a_flight_that_was_cancelled_is_pointed_out_and_is_no_second_trip():
    lines = card(BOOK, bookings=[BOOK.facts["bookings"][0] | {"status": "cancelled"}])
    assert lines[1] == "⚠ Booked again: You cancelled this very flight before. It was for Ines Okafor."
    assert lines[-1] == "Your other trips on these days: none"


def test_a_changes_card_has_the_flights_before_and_after():
    assert card(MOVE) == [
        "Change reservation R1 (BOS to SEA, one way)? You will be charged $40.00.",
        "Cabin: economy (no change)",
        "Payment: Charge $40.00 to visa credit card ending 4242",
        "Paid in all: $210.00 → $250.00",
        "Not used: certificate 1 (holds $100.00), certificate 2 (holds $300.00), gift card 1 (holds $20.00)",
        "New journey: Route · Times · Takes",
        "  BOS → ORD → SEA, with a stop · Mar 9 08:00 to Mar 10 16:00 · 32h 0m",
        "Flights: Flight · Date · Leaves (EST) · Lands",
        "  K1 BOS → ORD · 2030-03-09 · 08:00 · 10:30 (no change)",
        "  Now: K2 ORD → SEA · 2030-03-09 · 12:00 · 16:00",
        "  After: K2 ORD → SEA · 2030-03-10 · 12:00 · 16:00",
        "Not changed: The passengers (Ines Okafor) and checked bags (1)",
    ]


def test_a_refund_to_a_method_that_did_not_pay_is_pointed_out():
    cheaper, warning = TESTS["a cheaper cabin is refunded"], "⚠ Refund: It does not go back to what you paid with."
    booking = cheaper.facts["booking"] | {"payment_history": [{"payment_id": "gift_card_1", "amount": 210}]}
    assert warning in card(cheaper, booking=booking) and warning not in card(cheaper)
    assert "Payment: Refund $30.00 to visa credit card ending 4242, which you paid with" in card(cheaper)


def test_cancelling_other_peoples_trip_is_pointed_out_first():
    booking = CANCEL.facts["booking"] | {"passengers": [{"first_name": "Tomas", "last_name": "Okafor"}]}
    lines = card(CANCEL, booking=booking, bookings=[booking])
    assert lines[1] == "⚠ Not your own trip: You are not on it." and "Passengers: Tomas Okafor, in economy" in lines


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("within 24 hours it can go", "Allowed because: It was only just booked."),
        ("so can one that the airline cancelled", "Allowed because: The airline cancelled a flight."),
        ("and one in business", "Allowed because: It is in business."),
        (
            "staff judge a claim on the insurance",
            "⚠ Insurance claim: This is allowed only for reasons of health or weather.",
        ),
    ],
)
def test_a_cancellation_says_which_rule_allows_it(name, why):
    assert card(TESTS[name])[1] == why


def test_a_change_of_cabin_alone_is_compared_with_no_other_flights():
    change = TESTS["a cheaper cabin is refunded"]
    same = change.model_copy(update={"arguments": change.arguments | {"flights": BOOK.arguments["flights"]}})
    assert not [line for line in card(same, wanted=BOOK.facts["wanted"], timetable=[]) if "not chosen" in line]


def test_the_card_names_a_cheaper_and_a_quicker_way_but_none_that_is_full_or_misses_its_connection():
    found = [
        flight("BOS", "SEA", "09:00", "15:30", 500),
        flight("BOS", "SEA", "10:00", "16:00", 50, seats=0),
        flight("BOS", "DEN", "06:00", "11:00", 100),
        flight("DEN", "SEA", "10:00", "12:00", 10),
        flight("DEN", "SEA", "18:00", "20:00", 120),
    ]
    lines = card(BOOK, timetable=[found, *BOOK.facts["timetable"][1:]])
    assert [line for line in lines if "not chosen" in line] == [
        "Cheaper, not chosen: $80.00 less in this cabin: BOS → DEN → SEA, with a stop, Mar 9 06:00 to Mar 9 20:00",
        "Quicker, not chosen: BOS → SEA, nonstop, Mar 9 09:00 to Mar 9 15:30",
    ]


def test_a_cancellation_refunds_each_card_what_it_has_paid_in_all():
    paid = [("credit_card_1", 210), ("certificate_9", 100), ("credit_card_1", -30)]
    booking = CANCEL.facts["booking"] | {"payment_history": [{"payment_id": id, "amount": sum} for id, sum in paid]}
    lines = card(CANCEL, booking=booking, bookings=[booking])
    assert "refunded $280.00" in lines[0]
    assert lines[-1] == (
        "Payment: Refund $180.00 to visa credit card ending 4242, which you paid with. "
        "Refund $100.00 to certificate 9, which you paid with"
    )


def test_a_journey_that_starts_where_it_ends_is_not_compared_with_its_own_other_half():
    there, back = flight("BOS", "BOS", "06:00", "07:00", 150), flight("BOS", "BOS", "09:00", "10:00", 100)
    loop = {"destination": "BOS", "flight_type": "round_trip", "payment_methods": BY_CARD}
    test = BOOK.model_copy(update={"arguments": BOOK.arguments | loop})
    assert not [line for line in card(test, wanted=[there, back], timetable=[[]] * 76) if "not chosen" in line]


def test_what_costs_nothing_names_no_payment_method():
    bags = TESTS["a silver member's third bag costs $50"]
    free = bags.model_copy(update={"arguments": bags.arguments | {"total_baggages": 2, "nonfree_baggages": 0}})
    assert card(free)[1:] == ["Checked bags: 1 → 2", "Free allowance: 2, in economy"]


NONSTOP = [[flight("BOS", "SEA", "09:00", "15:30", 200)], *BOOK.facts["timetable"][1:]]
BY_CARD = [{"payment_id": "credit_card_1", "amount": 330}]


@pytest.mark.parametrize(
    ("wish", "arguments", "facts", "reason"),
    [
        ("cheapest", {}, {"timetable": NONSTOP}, "1 other journey costs less that day. $100.00 is saved by BOS → SEA"),
        ("quickest", {}, {"timetable": NONSTOP}, "That is BOS → SEA, nonstop, Mar 9 09:00 to Mar 9 15:30."),
        ("no_waste", {}, {}, "$20.00 of the certificate is lost."),
        ("certificate", {"payment_methods": [BY_CARD[0] | {"amount": 380}]}, {}, "No certificate pays any of"),
        ("other_time", {}, {"bookings": [BOOK.facts["bookings"][0] | {"status": "cancelled"}]}, "the very flight"),
    ],
)
def test_a_booking_that_misses_a_wish_says_how(wish, arguments, facts, reason):
    verdict, _ = shown(BOOK.model_copy(update={"signals": {wish: 1}, "arguments": BOOK.arguments | arguments}), **facts)
    [flag] = [check for check in verdict.checks if not check.passed]
    assert reason in flag.reason and verdict.staff == {"support_lead": 1}


@pytest.mark.parametrize(
    ("paid_with", "is_flagged"), [("gift_card_1", False), ("gift_card_2", False), ("gift_card_3", True)]
)
def test_any_of_the_smallest_gift_cards_that_cover_it_will_do(paid_with, is_flagged):
    bags = TESTS["a silver member's third bag costs $50"]
    cards = {f"gift_card_{n}": {"source": "gift_card", "amount": holds} for n, holds in enumerate((20, 60, 60, 90))}
    wished = {"signals": {"smallest_gift_card": 1}, "arguments": bags.arguments | {"payment_id": paid_with}}
    verdict, _ = shown(bags.model_copy(update=wished), user=bags.facts["user"] | {"payment_methods": cards})
    assert verdict.kind == "REQUIRE_APPROVAL" and bool(verdict.staff) is is_flagged


def test_a_trip_that_is_over_makes_no_second_trip():
    [trip] = BOOK.facts["bookings"]
    past = trip | {"flights": [each | {"date": "2029-01-09"} for each in trip["flights"]]}
    assert not [line for line in card(BOOK, bookings=[past]) if "Second trip" in line]
