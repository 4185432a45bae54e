"""What a reviewer meets first: the change, the customer's words, and the rest of the task."""

from audit.events import OPERATOR
from ledger.by_hand import record_refund
from tests.console.pages import DESK, check_page, sign_in

LEGS = "".join(f"| Leg {n} | HA{n} | 2030-05-01 | 06:00 to 09:30 | **${n}25** |\n" for n in range(1, 9))
TALK = [
    ("customer", "Hello! I need to move my trip. I only want it if the whole change is under $1000."),
    *[("agent", "Let me look.\n" + LEGS), ("customer", "Thank you for looking. What else is there? " * 3)] * 8,
    ("agent", f"### Your change\n\n{LEGS}\n**Total: $495**\n\nShall I go ahead?"),
    ("customer", "Yes, <b>go</b> ahead.\u202e"),
]
CONVERSATION = [{"from": speaker, "text": text} for speaker, text in TALK]


def test_the_first_screen_answers_what_changes_what_was_asked_and_why(browser, live_site, cast, trips):
    request = trips.change(task_id="t1", conversation=CONVERSATION)
    with browser.new_context(viewport=DESK, base_url=live_site) as window:
        sign_in(page := window.new_page(), live_site, cast.manager)
        page.goto(f"/requests/{request['id']}/")
        fold = page.locator("#decision").bounding_box()["y"]
        for words in ("Costs over $1000", "HA2", "Charge $1,302.00", "whole change is under", "Total:", "<b>go</b>"):
            box = page.locator(".detail-body").get_by_text(words).first.bounding_box()
            assert box["y"] + box["height"] <= fold, words
        check_page(page, "first-screen")
        page.get_by_text("The whole conversation, 19 messages").press("Enter")
        assert page.get_by_text("Let me look.").first.is_visible()


def test_the_words_are_marked_unverified_escaped_and_whole_one_click_away(manager, trips):
    page = manager.open(trips.change(conversation=CONVERSATION))
    assert page.text("#conversation mark") == "only want it" and "marked conditions" in page.text("#conversation")
    assert "Unverified" in page.text("#conversation header") and "\u202e" not in page.response.text
    assert page.text("#conversation > figure:last-of-type") == "The customer answered Yes, <b>go</b> ahead.\\u{202E}"
    assert [each.get_text() for each in page.soup.select("#conversation details blockquote")][:-1] == [
        text for _, text in TALK[:-1]
    ]


def test_what_is_the_same_for_every_request_is_folded_and_what_will_run_is_not(manager, trips):
    request = trips.change()
    page = manager.open(request)
    folded = page.text(".detail details:not([open]) > :not(summary)")
    for words in ("The trip exists", "This is run once", request["action_hash"]):
        assert words in folded
    assert page.soup.select(".values") and not page.soup.select("details .values, details .labelled")


def test_with_no_diff_the_page_leads_with_what_approving_does_or_else_the_arguments(manager, cast, as_, refund):
    assert "card ending 4242" in manager.open(refund()).text("#change")
    blocked = refund.agent.refund({"amount_minor": "lots"})
    assert "lots" in as_(cast.auditor).open(blocked).text("#change")


def test_a_list_that_the_rows_lay_out_is_warned_of_only_when_it_is_very_long(manager, trips):
    assert "is long" not in manager.open(trips.change("H" * 500)).text("#status")
    assert "flights is long" in manager.open(trips.change("H" * 2000)).text("#status")


def test_a_change_that_is_over_says_before_and_not_now(gate, cast, manager, trips):
    gate.reject(request := trips.change(), cast.manager)
    assert manager.open(request).text("#change tbody th") == "Before After"


def test_the_tasks_other_requests_come_in_order_and_a_replaced_one_as_its_successor(gate, cast, manager, refund):
    withdrawn, replaced = refund(1100, task_id="t1"), refund(2000, task_id="t1")
    refund.agent.act(withdrawn, "cancel")
    colleagues, elsewhere = refund(1200, "cus_2", task_id="t1"), refund(1050, task_id="t2")
    record_refund(replaced["arguments"]["payment_id"], "500.00", by=OPERATOR)
    gate.approve(replaced, cast.manager)
    gate.work()
    successor = gate.load(replaced).successor_id

    def listed(page, part):
        return [link["href"].split("/")[2] for link in page.soup.select(f"{part} a")]

    page = manager.open(colleagues)
    assert listed(page, "#task") == [withdrawn["id"], str(successor)]
    assert "Request withdrawn" in page.text("#task") and "Cancelled" not in page.text()
    page = manager.get(f"/requests/{successor}/")
    assert listed(page, "#task") == [withdrawn["id"], colleagues["id"]]
    assert listed(page, "#related") == [elsewhere["id"]]


def test_the_top_of_the_page_names_the_request_before_this_one_and_never_a_later_one(gate, manager, refund):
    first, second, _ = (refund(amount, task_id="t1") for amount in (1100, 1200, 1300))
    assert not manager.open(first).soup.select("#just-before")
    assert manager.open(second).text("#just-before p") == f"{gate.load(first).summary} Awaiting approval and 1 more"


def test_a_blocked_request_before_this_one_comes_with_its_reason(manager, refund):
    blocked = refund(10**9, task_id="t1")
    assert blocked["verdict"]["reason"] in manager.open(refund(1100, task_id="t1")).text("#just-before")


def test_questions_and_answers_follow_a_request_through_its_successors(gate, cast, manager, trips):
    first = trips.change()
    manager.post(first, "ask", question="Which day?")
    trips.agent.act(first, "answer", text="The first of May.")
    manager.post(first, "ask", question="Which card?")
    request = gate.load(first)
    for cabin in ("business", "first"):
        trips.record["cabin"] = cabin
        gate.approve(request, cast.other_manager)
        gate.work()
        request = gate.load(gate.load(request).successor)
    page = manager.open(request)
    for words in ("Which day?", "The first of May.", "about the request that this replaces", "It was not answered"):
        assert words in page.text("#questions")
    assert "ask" in page.actions
