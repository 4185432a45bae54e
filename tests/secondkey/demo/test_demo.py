import json
import re
import shlex

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.live import LiveGate
from tests.support.users import LivePerson
from tests.support.waiting import until


def start(gate):
    (gate.logs / "gate.log").unlink(missing_ok=True)
    gate.start("demo")
    until(lambda: gate.process.poll() is not None or "Ctrl-C" in gate.log, 120)
    gate.password = re.search(r"with the password (\S+)", gate.log)[1]
    return gate


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    ignored = {"SECONDKEY_URL": "https://gate.example.com", "SECONDKEY_REQUIRE_MFA": "yes"}  # A real gate's.
    gate = LiveGate(tmp_path_factory.mktemp("demo"), tmp_path_factory.mktemp("demo-logs"), **ignored)
    try:
        yield start(gate)
    finally:
        gate.close()


@pytest.fixture
def gate(demo):
    """The first test ends by starting the demo afresh, and the second takes that run."""
    yield demo if demo.process.poll() is None else start(demo)
    print(demo.log)


def rows_of(person, query):
    return [" ".join(link.get_text(" ").split()) for link in person.page(f"/?{query}").select("a.request-row")]


def open_as_meera(page, gate, url):
    page.goto(url)
    page.locator("[name=login]").fill("meera")
    page.locator("[name=password]").fill(gate.password)
    page.locator("[name=password]").press("Enter")


def card_links(gate):
    return re.findall(r"http\S+/confirm/\S+", gate.log)


def test_a_manager_approves_order_8472_in_a_browser_and_tomorrows_demo_is_fresh(gate, page, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(gate.env, "SECONDKEY_HOME", str(gate.home / f"demo-{gate.port}"))
        assert "The log is whole" in gate.cli("audit", "verify").stdout
        query = "SELECT 'canaries:' || count(*) FROM approvals_request WHERE canary AND state = 'WAITING_FOR_APPROVAL';"
        assert "canaries:1" in gate.cli("dbshell", stdin=query).stdout

    open_as_meera(page, gate, gate.url)
    page.get_by_role("link", name="order 8472").first.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Refund ₹2,000.00 on order 8472")
    address = page.url
    page.get_by_role("button", name="Approve ₹2,000.00").first.click()
    page.wait_for_url(lambda url: url != address)
    page.goto(address)
    expect(page.locator("main")).to_contain_text(re.compile("verified", re.IGNORECASE), timeout=20_000)

    auditor = LivePerson(gate.url, "audrey", gate.password)
    assert any("order 8472" in row for row in rows_of(auditor, "queue=history&state=VERIFIED&q=8472"))
    assert any("₹800.00" in row for row in rows_of(auditor, "queue=history&state=VERIFIED&q=8510"))
    assert rows_of(auditor, "queue=history&state=BLOCKED&q=cus_5120")
    assert rows_of(auditor, "queue=history&state=BLOCKED&tool=db.execute")
    assert any("$25,000.00" in row for row in rows_of(LivePerson(gate.url, "farid", gate.password), ""))

    cover = LivePerson(gate.url, "hana", gate.password).page("/cover/").get_text(" ")
    assert all(words in cover for words in ("Nobody: ", "Asia/Kolkata", "Europe/London", "America/New_York"))

    lena = LivePerson(gate.url, "lena", gate.password)
    table = lena.page(lena.page("/").select_one("#batch-offers a")["href"])
    assert [len(table.select(f"{part} [name=ticked]")) for part in ("#standing-out", "#the-rest")] == [3, 197]

    _, url, _, header, _, body = shlex.split(re.search(r"curl .*", gate.log)[0])
    proposed = httpx.post(url, headers=dict([header.split(": ")]), content=body).json()
    assert proposed["state"] == "WAITING_FOR_APPROVAL" and proposed["arguments"] == json.loads(body)["arguments"]
    assert '"ERROR"' not in gate.log and gate.stop() == 0
    assert "Traceback" not in gate.log  # though the chat was still waiting for an answer

    start(gate)
    assert any("order 8472" in row for row in rows_of(LivePerson(gate.url, "meera", gate.password), ""))


def test_the_chat_corrects_a_misquote_and_leaves_a_card_and_a_review_to_try(gate, page):
    in_order = (
        "Saturday evening is $24 more",
        "We will charge $96.00 to your card ending 4242",
        'Their reason, unverified: "You said $24, not $96."',
        "We will charge $24.00 to your card ending 4242",
        "VERIFIED",
        "Your tickets are now for Saturday 2:00 pm. We charged $24.00.",
    )
    assert re.search(".*".join(map(re.escape, in_order)), " ".join(gate.log.split()))

    page.goto(card_links(gate)[0])
    expect(page.locator("main")).to_contain_text("Sunday 2:00 pm")
    page.locator("[name=reason]").fill("Not Sunday!")
    page.locator("[value=decline]").click()
    until(lambda: len(card_links(gate)) == 2)
    assert "Not Sunday!" in " ".join(gate.log.split())
    page.goto(card_links(gate)[1])
    page.locator("[value=confirm]").click()
    until(lambda: "Saturday 2:00 pm. We charged $36.00." in gate.log)

    page.set_viewport_size({"width": 1440, "height": 900})
    open_as_meera(page, gate, review := re.search(r"http\S+/requests/\S+/", gate.log)[0])
    for words in ("$352.00", "For $48, yes.", "the customer was last quoted $48", "Email the customer"):
        expect(page.get_by_text(words).first).to_be_in_viewport()
    meera = LivePerson(gate.url, "meera", gate.password)
    assert "B-1057" in rows_of(meera, "")[0]
    emails_sent = "queue=history&state=VERIFIED&tool=tickets.email"
    assert not rows_of(meera, emails_sent)
    page.get_by_role("button", name="Approve $192.00").first.click()
    page.wait_for_url(lambda url: url != review)
    until(lambda: rows_of(meera, emails_sent))

    page.goto(f"{gate.url}/?queue=history&state=REJECTED&q=sample-sam")
    page.get_by_role("link", name="B-1041").click()
    expect(page.locator("#status")).to_contain_text("The customer declined it.")
    expect(page.locator("#seats")).to_contain_text("Their reason (unverified): You said $24, not $96.")


def test_the_demo_never_empties_a_folder_that_it_did_not_make(new_gate):
    gate = new_gate()
    (kept := gate.home / f"demo-{gate.port}" / "notes.txt").parent.mkdir()
    kept.write_text("Mine.")
    refused = gate.cli("demo", "--port", gate.port, check=False)
    assert refused.returncode == 1 and "did not make it" in refused.stderr and kept.exists()
