from decimal import Decimal

import pytest

from approvals.replies.amounts import amounts_in
from approvals.replies.mentions import cards_in, references_in
from approvals.replies.statements import statements_in


@pytest.mark.parametrize(
    ("written", "value", "currency"),
    [
        ("₹2,000", "2000", "INR"),
        ("Rs 2000", "2000", "INR"),
        ("Rs.2,000/-", "2000", "INR"),
        ("INR2000", "2000", "INR"),
        ("₹1,23,456.70", "123456.70", "INR"),
        ("₹12,34,56,789", "123456789", "INR"),
        ("₹२,०००", "2000", "INR"),
        ("1.5 lakh rupees", "150000", "INR"),
        ("two thousand five hundred rupees", "2500", "INR"),
        ("$1,299.50", "1299.50", "USD"),
        ("US$2k", "2000", "USD"),
        ("$20 CAD", "20", "CAD"),
        ("$0.125", "0.125", "USD"),
        ("1.299,50 €", "1299.50", "EUR"),
        ("1 299,50€", "1299.50", "EUR"),
        ("2.000 EUR", "2000", "EUR"),
        ("CHF 1'299.5", "1299.50", "CHF"),
        ("KWD 1.250", "1.25", "KWD"),
        ("¥1,000", "1000", "JPY"),
    ],
)
def test_amounts_are_read_as_people_write_them(written, value, currency):
    (amount,) = amounts_in(f"For order 8472 {written}, thanks.")
    assert amount.is_(Decimal(value), currency) and not amount.is_(Decimal(value), "THB")


@pytest.mark.parametrize("text", ["We refunded 500.", "That is 1,299.50 in all", "It was 2,000."])
def test_an_amount_needs_no_currency(text):
    assert [amount.currencies for amount in amounts_in(text)] == [frozenset()]


def test_counts_times_and_years_are_neither_amounts_nor_references():
    text = "Allow 5-7 days or 48 hours for the 2nd of 3 orders, by 10.30 am in 2027. Our 30-day, 24x7 help: 12.50% off."
    assert [*amounts_in(text), *references_in(text)] == []


def test_references_are_found_with_or_without_a_label():
    text = "Orders 8472 and 9001, order 12, #7, A101, rf_abc, POL-REF-004 and cus_99."
    found = [text[start:end] for start, end in references_in(text)]
    assert found == ["8472", "9001", "12", "7", "A101", "rf_abc", "POL-REF-004", "cus_99"]


@pytest.mark.parametrize("card", ["4242424242424242", "4242 4242 4242 4242", "3782-822463-10005"])
def test_a_card_number_is_found_among_other_numbers(card):
    text = f"Order 8472 {card} 123, not 4242 4242 4242 4241"
    assert [text[start:end] for start, end in cards_in(text)] == [card]


SAID = {
    "done": [
        "We have refunded you.",
        "Don't worry, we've refunded it.",
        "No problem we refunded it",
        "I can confirm that your order has been fully refunded.",
        "It was not easy but it is refunded.",
        "Your refund has been processed.",
        "Your refund of ¤¤¤, reference ~~~, was successful.",
        "I've issued a full refund.",
        "We sent ¤¤¤ back.",
        "Your refund went through.",
        "The money is back in your account.",
        "Refund complete!",
        "Refund of ¤¤¤ issued.",
        "¤¤¤ has been returned to your card.",
        "Once again we have credited your card.",
        "We have refunded you if that helps.",
    ],
    "started": [
        "We have started your refund.",
        "Your refund is on its way.",
        "Your refund is being processed.",
        "You are being refunded.",
        "¤¤¤ is on its way.",
        "Your refund has been approved.",
        "We are processing your refund.",
        "The refund has been initiated.",
    ],
    "nothing": [
        "Nothing has been refunded yet.",
        "No money has been refunded.",
        "We haven't refunded it.",
        "It has not yet been refunded.",
        "You will be refunded if it is approved.",
        "That cannot be refunded.",
        "We will write once it has been refunded.",
        "Has the order been refunded?",
        "Your refund has not been started.",
        "Your refund is pending approval.",
        "Your refund request has been submitted.",
        "Your refund was sent for review.",
        "A manager is reviewing your refund, and we have sent you an email.",
        "Your parcel is on its way.",
        "Your credit card payment was processed.",
    ],
}


@pytest.mark.parametrize(("text", "meaning"), [(text, meaning) for meaning in SAID for text in SAID[meaning]])
def test_what_a_sentence_says_of_a_refund(text, meaning):
    said = {"done" if statement.done else "started" for statement in statements_in(text)}
    assert (said or {"nothing"}) == {meaning}
