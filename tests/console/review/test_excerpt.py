"""Which of a conversation's words are put on the first screen."""

import pytest

from approvals.models import Message
from console.review.excerpt import ROOM, excerpt

ACTION = "Change trip T1 Flights HA2 business Charge $1,302.00"


def shown(*said):
    """Each is "speaker: text". Gives (caption, text) for each message that is shown."""
    messages = [Message(speaker=each.partition(": ")[0], text=each.partition(": ")[2]) for each in said]

    def written(pieces):
        return "".join("… " if each.is_gap else "• " if each.starts_a_line else each.text for each in pieces).strip()

    return [(passage.caption, written(each)) for passage in excerpt(messages, ACTION) for each in passage.messages]


def test_it_has_all_that_the_customer_said_and_the_last_quote_in_order():
    said = ("customer: Only if it is under $1000.", "agent: One way is $200.", "customer: And both ways?")
    said += ("agent: That is $495.", "customer: Fine.", "agent: Your Visa?", "customer: Yes.", "agent: One moment.")
    assert shown(*said) == [
        ("The customer said", "Only if it is under $1000."),
        ("The customer said", "And both ways?"),
        ("The agent's last quote", "That is $495."),
        ("The customer answered", "Fine."),
        ("The agent said", "Your Visa?"),
        ("The customer answered", "Yes."),
    ]


def test_a_yes_from_before_the_last_quote_is_not_called_its_answer():
    assert shown("agent: Shall I look?", "customer: Yes.", "staff: It costs $90.") == [
        ("The agent said", "Shall I look?"),
        ("The customer answered", "Yes."),
        ("A member of staff's last quote", "It costs $90."),
    ]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("## Plan\n\n- **Cabin**: `business`\n---\nOK?", "Plan • Cabin: business • OK?"),
        ("| Leg | Fare |\n|---|---:|\n| HA2 | **$228** |", "Leg, Fare • HA2, $228"),
        ("Card **** **** 4242, 2*3*4 bags", "Card **** **** 4242, 2*3*4 bags"),
        ("Difference:\n- $40\n-5 bags", "Difference: • - $40 • -5 bags"),
        ('{"message":"Cabin:\\n- business"}', "Cabin: • business"),
        ('{"a":"yes","b":"no"}', '{"a":"yes","b":"no"}'),
        ("Over\n> 100", "Over • > 100"),
    ],
)
def test_markdown_loses_its_marks_and_nothing_that_has_a_meaning(written, read):
    assert shown(f"agent: {written}", "customer: ok")[0][1] == read


def test_an_early_wish_the_total_and_the_answer_outlast_a_long_conversation():
    chatter = [f"customer: Thank you so much for looking into {'it' * n} for me today, how kind." for n in range(60)]
    options = "\n".join(f"| Option {'x' * n} | a pleasant journey with a meal on board |" for n in range(60))
    said = [*chatter[:9], "customer: Hello. I only want the cheapest one. Bye now.", *chatter[9:]]
    texts = [text for _, text in shown(*said, f"agent: {options}\nTotal: $495", "customer: Go on.")]
    assert any("I only want the cheapest one." in text for text in texts)
    assert "… " in texts[-2] and texts[-2].endswith("Total: $495") and texts[-1] == "Go on."
    assert sum(map(len, texts)) < ROOM


@pytest.mark.parametrize("text", ["x" * 20_000, "便を変更したい。" * 2500], ids=["one word", "Japanese"])
def test_one_huge_message_is_shown_in_part_with_the_gap_marked(text):
    [(_, part)] = shown(f"customer: {text}")
    assert "…" in part and ROOM / 2 < len(part) < ROOM


def test_a_message_that_is_left_out_whole_leaves_a_mark():
    wishes = [f"customer: I only want flight HA2, {'really ' * 50}{n}." for n in range(9)]
    texts = [text for _, text in shown(*wishes)]
    assert len(texts) < 9 and "".join(texts).count("…") == 1


def test_of_many_like_sentences_the_one_that_names_the_actions_id_is_kept():
    lines = "\n".join(f"Please cancel booking AB{n}7 for me." for n in range(100, 300))
    messages = [Message(speaker="customer", text=lines)]
    [passage] = excerpt(messages, "Cancel booking AB2507")
    assert "AB2507" in "".join(piece.text for piece in passage.messages[0])


def test_an_answer_never_loses_its_question():
    prices = " ".join(f"Fare {n} on HA2 is ${n}." for n in range(300))
    captions = [caption for caption, _ in shown(f"agent: {prices}", "customer: Hm.", "agent: Bags?", "customer: Yes.")]
    assert captions == ["The agent's last quote", "The customer answered", "The agent said", "The customer answered"]


def test_with_no_quote_it_has_the_message_that_describes_the_action():
    said = ("agent: Hello.", "agent: I can change your trip to HA2.", "customer: Hm.", "agent: So?", "customer: Yes.")
    assert [text for _, text in shown(*said)] == ["I can change your trip to HA2.", "Hm.", "So?", "Yes."]


def test_a_message_of_nothing_but_marks_is_still_shown():
    assert shown("agent: Is $5 fine?", "customer: ---")[-1] == ("The customer answered", "---")


def test_the_customers_conditions_are_marked_and_the_agents_claims_are_not():
    said = {
        "customer": "The cheapest economy fare, only if less than USD 90, or the second cheapest and a bag.",
        "agent": "The cheapest: $95.",
    }
    passages = excerpt([Message(speaker=who, text=text) for who, text in said.items()], ACTION)
    pieces = [piece for passage in passages for piece in passage.messages[0]]
    marked = [each.text for each in pieces if each.is_condition]
    assert marked == ["cheapest economy fare", "only if less", "second cheapest"]
    assert "".join(each.text for each in pieces).strip() == " ".join(said.values())


def test_a_list_keeps_its_lines_only_while_all_of_it_fits_that_way():
    def keeps_its_lines(lines):
        [passage] = excerpt([Message(speaker="agent", text="Total: $9\n" + "- A leg\n" * lines)], ACTION)
        return passage.keeps_its_lines

    assert keeps_its_lines(20) and not keeps_its_lines(60)


def test_a_marked_condition_ends_before_words_that_it_does_not_govern():
    [passage] = excerpt([Message(speaker="customer", text="The highest amount you can, the cheapest round-trip")], "")
    assert [each.text for each in passage.messages[0] if each.is_condition] == ["highest amount", "cheapest"]
