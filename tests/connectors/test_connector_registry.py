from datetime import timedelta

import pytest

from common.errors import Refusal
from connectors import registry
from connectors.base import NotSent, Reference, Unavailable
from tests.fakes.backoffice import BackOffice

SHOP = {"type": "http", "base_url": "https://shop.example"}


def test_without_a_file_there_is_only_the_ledger():
    assert list(registry.declared()) == ["ledger"] and registry.problems() == []
    with pytest.raises(Refusal, match="Did you mean 'ledger'"):
        registry.connector("leger")


def test_a_file_saved_on_windows_means_what_its_author_meant(home):
    with BackOffice() as office:
        text = f"shop:\r\n  type: http\r\n  base_url: {office.url}\r\n  timeout: 3s\r\n  idempotent: yes\r\n"
        text += "  headers: {X-Branch: 0341, X-Country: no, X-Version: 1.10}\r\n"
        (home / "connectors.yaml").write_bytes(text.encode("utf-8-sig"))
        shop = registry.connector("shop")
        shop.read("GET /", {})
    assert (shop.timeout, shop.idempotent, shop.key_ttl) == (timedelta(seconds=3), True, timedelta(hours=24))
    assert [office.received[0].headers[f"X-{name}"] for name in ("Branch", "Country", "Version")] == [
        "0341",
        "no",
        "1.10",
    ]


@pytest.mark.parametrize(
    ("declared", "operation"),
    [
        ({"type": "http", "base_url": "${UNSET}"}, "POST /a"),
        ({"type": "stripe", "api_key": "${UNSET}", "base_url": "${UNSET}"}, "refund"),
        ({"type": "mcp", "url": "${UNSET}"}, "a@0123456789abcdef"),
    ],
)
def test_a_missing_secret_stops_only_its_own_connector(declare, declared, operation):
    broken = declare(broken=declared, shop=SHOP)
    assert registry.problems() == ["Connector broken: set UNSET in the environment."]
    assert (broken.address, registry.connector("shop").address) == (None, "https://shop.example")
    broken.validate(operation, write=True)
    with pytest.raises(NotSent, match="set UNSET"):
        broken.write(operation, {"payment_id": "p", "amount_minor": 1, "currency": "USD"}, Reference("r", "k"))
    with pytest.raises(Unavailable, match="set UNSET"):
        broken.check()


def test_a_missing_authority_is_a_problem(declare):
    declare(shop=SHOP | {"ca_file": "none.pem"})
    assert "ca_file is missing" in registry.problems()[0]


@pytest.mark.parametrize(
    ("declarations", "cause"),
    [
        ({"gate": SHOP}, "built in"),
        ({"ledger": SHOP}, "built in"),
        ({"my shop": SHOP}, "only letters"),
        ({"shop": SHOP | {"idempotant": True}}, "Did you mean 'idempotent'"),
        ({"shop": SHOP | {"type": "soap"}}, "'http', 'stripe'"),
        ({"shop": SHOP | {"timeout": 10}}, "a number and a unit"),
        ({"shop": SHOP | {"base_url": "shop.example"}}, "https://"),
        ({"shop": SHOP | {"base_url": "https://me:hunter2@shop.example"}}, "not in the address"),
        ({"shop": SHOP | {"headers": {"X-Key": "hunter2\nX-More: 1"}}}, "one line"),
        ({"shop": {"type": "mcp"}}, "either `url` or `command`"),
        ({"ledger": {"type": "ledger", "provider": "shop"}, "shop": SHOP}, "type stripe"),
    ],
)
def test_a_wrong_declaration_is_refused_with_its_line_and_without_its_secrets(declare, declarations, cause):
    with pytest.raises(Refusal, match=f"connectors.yaml:1: .*{cause}") as refusal:
        declare(**declarations)
    assert "hunter2" not in str(refusal.value) and registry.problems() == [str(refusal.value)]


def test_the_command_tries_every_connector_and_fails_if_one_does(db, cli, declare):
    with BackOffice() as office:
        declare(bank={"type": "http", "base_url": "${UNSET}"}, shop={"type": "http", "base_url": office.url})
        done = cli("connector", "check", check=False)
        assert cli("connector", "check", "shop").stdout.startswith("shop: ok.")
    assert [line.split(".")[0] for line in done.stdout.splitlines()] == ["ledger: ok", "bank: FAILED", "shop: ok"]
    assert done.returncode == 1 and "Not working: bank." in done.stderr
