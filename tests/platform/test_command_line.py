import subprocess

import pytest

from common.errors import Refusal
from common.printable import printable
from secondkey import ROOT, environment
from tests.support.live import SECONDKEY
from tests.support.waiting import free_port


def test_help_lists_only_our_commands_and_makes_no_home(new_gate, tmp_path):
    listing = new_gate(tmp_path / "home").cli("--help").stdout
    assert "serve" in listing and "flush" not in listing
    assert not (tmp_path / "home").exists()


def test_manage_py_is_the_same_program():
    ours, django_style = (
        subprocess.check_output([*command, "--version"]) for command in (SECONDKEY, (SECONDKEY[0], ROOT / "manage.py"))
    )
    assert ours == django_style


@pytest.mark.parametrize(("word", "advice"), [("srve", "Did you mean `serve`?"), ("flush", "no command `flush`")])
def test_an_unknown_command_is_refused(cli, word, advice):
    done = cli(word, check=False)
    assert done.returncode == 1 and advice in done.stderr


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"SECONDKEY_RATE_LIMIT": "lots"}, "SECONDKEY_RATE_LIMIT must be a whole number"),
        ({"DATABASE_URL": "mysql://gate:hunter2@127.0.0.1/gate"}, "DATABASE_URL must start with postgresql://"),
        ({"DATABASE_URL": "postgresql://gate:hunter2@127.0.0.1:{port}/gate"}, "The database is not available"),
    ],
)
def test_a_bad_setting_is_one_line_that_keeps_the_password(new_gate, variables, cause):
    gate = new_gate(**{name: value.format(port=free_port()) for name, value in variables.items()})
    done = gate.cli("migrate", check=False)
    assert done.returncode == 1 and cause in done.stderr
    assert done.stderr.count("\n") == 1 and "hunter2" not in done.stderr


def test_text_cannot_steer_the_terminal_but_stays_readable():
    assert printable("a\x1b[2J\r\n\x9b\u202e\udc80") == r"a\x1b[2J\r\n\x9b\u202e\udc80"
    assert printable("नमस्ते مرحبا 👩‍👧") == "नमस्ते مرحبا 👩‍👧"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("smtp://mail.example:2525", ("mail.example", 2525, "", "", "none")),
        ("smtp://me%40x:p%2Fw@mail.example:587", ("mail.example", 587, "me@x", "p/w", "starttls")),
        ("smtp://me:pw@127.0.0.1", ("127.0.0.1", 25, "me", "pw", "none")),
        ("smtp+tls://mail.example", ("mail.example", 587, "", "", "starttls")),
        ("smtps://mail.example", ("mail.example", 465, "", "", "tls")),
    ],
)
def test_a_mail_password_never_crosses_the_network_in_clear(url, expected):
    assert environment.mail_server(url) == expected


@pytest.mark.parametrize("url", ["gate.example.com", "https://gate.example.com/gate", "https://", "https://x:port"])
def test_an_address_that_links_could_not_start_with_is_refused(monkeypatch, url):
    monkeypatch.setenv("SECONDKEY_URL", url)
    with pytest.raises(Refusal, match="SECONDKEY_URL"):
        environment.public_url()
