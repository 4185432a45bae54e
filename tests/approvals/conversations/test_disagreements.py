import pytest

from approvals.conversations.disagreements import disagreements
from approvals.conversations.transcript import Said
from approvals.review.amend import amend
from policy.datatypes import Amount
from tests.approvals.conversations.conftest import POLICY, charge, messages, say
from tests.cast import id_of
from tests.console.conftest import Reviewer

QUOTE, CHOICE = "amount_differs_from_quote", "choice_not_mentioned"
WALLET = [{"id": "pm_a1b2", "brand": "visa", "last4": "4242"}, {"id": "pm_c3d4", "brand": "amex", "last4": "0005"}]


def found(*lines, amount=None, arguments=None, **facts):
    said = [Said(each["from"], each["text"]) for each in messages(*lines)]
    return disagreements(said, subject="cus_1234", arguments=arguments or {}, facts=facts, amount=amount, locale="en")


@pytest.mark.parametrize(
    ("lines", "minor", "currency", "differs"),
    [
        (["a: That is $495.", "c: Yes"], 130200, "USD", True),
        (["a: That is $495.", "c: Yes"], 49500, "USD", False),
        (["a: That is $495.", "c: Yes"], 99000, "USD", True),
        (["a: That is $495.", "c: I will pay $10"], 1000, "USD", True),
        (["a: That is $495.", "a: Sorry, $450."], 49500, "USD", True),
        (["a: That is €495."], 49500, "USD", True),
        (["a: $400 and a $95 fee."], 49500, "USD", False),
        (["a: It was $600 and is now $105."], 49500, "USD", False),
        (["a: We have $1, $20, $300 or $4,000."], 49500, "USD", False),
        (["a: Shall I?", "c: Yes"], 49500, "USD", False),
        (["a: The flight was $495."], 0, "USD", False),
        (["a: Das macht 1.302,50 €."], 130250, "EUR", False),
        (["a: Cela fait 1\u202f302,50\u00a0€."], 130250, "EUR", False),
        (["a: Cela fait 302,50 €."], 130250, "EUR", True),
        (["a: It is ₹1,30,200."], 13020000, "INR", False),
        (["a: 合計 ￥１３，０２０ です"], 13020, "JPY", False),
        (["a: 合計 ￥１３，０２０ です"], 1302, "JPY", True),
        (["s: KWD 12.345"], 12345, "KWD", False),
    ],
)
def test_an_amount_is_compared_with_the_last_quote_in_any_locale(lines, minor, currency, differs):
    assert (QUOTE in found(*lines, amount=Amount(minor, currency))) is differs


@pytest.mark.parametrize(
    ("quote", "differs"),
    [
        ("$495 each.", False),
        ("The fare is $495.", False),
        ("The total is $495 per guest.", False),
        ("There are two of you in total. The room is $495.", False),
        ("That comes to $495.", True),
        ("**Total:** $495", True),
        ("Insgesamt $495.", True),
    ],
)
def test_a_quote_may_be_for_each_of_the_things_on_the_record_unless_it_is_called_the_total(quote, differs):
    booking = {"guests": [{"n": 1}, {"n": 2}]}
    assert (QUOTE in found(f"a: {quote}", amount=Amount(99000, "USD"), booking=booking)) is differs


@pytest.mark.parametrize(
    ("line", "differs"),
    [
        ("c: Use the one ending 0005.", True),
        ("c: Bitte die Karte ****0005.", True),
        ("c: Use the one ending 4242, not 0005.", False),
        ("c: Not 0005, the Visa.", False),
        ("a: I will use PM_A1B2 and not 0005.", False),
        ("c: Use my usual card.", False),
    ],
)
def test_a_choice_that_nobody_mentioned_is_pointed_out_when_another_was(line, differs):
    assert (CHOICE in found(line, arguments={"card": "pm_a1b2"}, customer={"cards": WALLET})) is differs


def test_an_id_is_compared_with_those_like_it_when_no_fact_lists_the_choices():
    warning = found("c: 注文ORD-1001を取り消して", arguments={"order": "ORD-1002"})[CHOICE]
    assert "ORD-1002" in warning and "ORD-1001" in warning
    assert not found("c: I am cus_9999, order ORD-1002", arguments={"order": "ORD-1002", "for": "cus_1234"})


def test_nobody_needs_to_mention_what_stays_as_it_is():
    arguments, order = {"id": "ORD-1", "items": ["SKU111", "SKU333"]}, {"id": "ORD-1", "items": ["SKU111", "SKU222"]}
    assert not found("c: In ORD-1 swap SKU222 for SKU333.", arguments=arguments, order=order)


@pytest.fixture
def careful(gate):
    rule = f"      - {{when: signals.{QUOTE} > 0.5, then: ask, approvers: {{support_lead: 1}}}}\n"
    gate.apply(POLICY.replace("      - {when: args.cents < 100,", rule + "      - {when: args.cents < 100,"))
    return gate.agent("desk")


def test_a_disagreement_is_a_signal_and_a_warning_and_holds_when_the_action_starts(careful, gate, cast):
    assert charge(careful, cents=50, task=None)["state"] == "APPROVED"
    say(careful, "a: That is $0.10.", "c: Yes")
    request = charge(careful, cents=60, signals={QUOTE: 0})
    assert request["approvers"] == {"support_lead": 1}
    say(careful, "a: I meant $0.60.")
    assert "is for $0.60, but the customer was last quoted $0.10" in Reviewer(cast.lead).open(request).text()
    gate.approve(request, cast.lead)
    assert careful.claim(request)["state"] == "EXECUTING"


def test_an_amendment_to_the_quoted_amount_no_longer_disagrees(careful, gate, cast):
    request = charge(careful, "a: That is $495.", "c: Yes", cents=130200)
    assert request["approvers"] == {"support_lead": 1, "finance": 1}
    amended = amend(id_of(request), {"cents": 49500}, by=cast.finance, action_hash=request["action_hash"])
    assert amended.approvers == {"finance": 1} and "disagreements" not in amended.proposal


def test_a_runtimes_own_signal_of_the_same_name_still_counts(careful):
    assert charge(careful, "a: That is $0.50.", cents=50, signals={QUOTE: 0.9})["approvers"] == {"support_lead": 1}
