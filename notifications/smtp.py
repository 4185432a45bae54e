"""Django's SMTP backend, with a name that strict relays take, time for slow ones, and signing in by OAuth."""

import smtplib
import time
from collections.abc import Sequence
from datetime import timedelta
from functools import cache
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail.backends import smtp

if TYPE_CHECKING:
    from connectors.auth import Credentials

AFTER_DATA = timedelta(minutes=10)  # RFC 5321 §4.5.3.2.6: a server may scan a message before it answers.


class NoAnswer(OSError):
    """The server may have the message, and may be delivering it."""


class NoToken(OSError): ...


class Backend(smtp.EmailBackend):
    def __init__(self, *, after_data: timedelta = AFTER_DATA, **options: Any) -> None:
        super().__init__(**options)
        self.after_data = after_data

    @property
    def connection_class(self) -> Any:
        return self._connect

    def _connect(self, host: str, port: int, **options: Any) -> smtplib.SMTP:
        connection = (_OverTls if self.use_ssl else _Connection)(host, port, **options)
        assert connection.sock
        connection.local_hostname = _own_name(connection.sock.getsockname()[0])
        connection.after_data = self.after_data
        return connection

    def open(self) -> bool | None:
        opened = super().open()
        if opened and settings.EMAIL_OAUTH and self.connection:
            try:
                _sign_in_with_token(self.connection, self.username)
            except OSError:
                self.connection.close()
                self.connection = None
                raise
        return opened


class _Connection(smtplib.SMTP):
    after_data = AFTER_DATA

    def mail(self, sender: str, options: Sequence[str] = ()) -> tuple[int, bytes]:
        """Since the fix for CVE-2023-27043, smtplib cannot find the address in `Name <gate@[10.0.0.1]>`."""
        return super().mail(sender.rpartition("<")[2][:-1] if sender.endswith("]>") else sender, options)

    def data(self, msg: Any) -> tuple[int, bytes]:
        assert self.sock
        self.sock.settimeout(self.after_data.total_seconds())
        try:
            return super().data(msg)
        except smtplib.SMTPServerDisconnected as error:
            raise NoAnswer() if isinstance(error.__context__, TimeoutError) else error from None
        finally:
            if self.sock:
                self.sock.settimeout(self.timeout)


class _OverTls(_Connection, smtplib.SMTP_SSL): ...


def _own_name(address: str) -> str:
    """RFC 5321 §4.1.4: a full domain name, or else the client's address. A container's host name is neither."""
    host = urlsplit(settings.SECONDKEY_URL).hostname or ""
    if "." in host and not host.replace(".", "").isdigit() and ":" not in host:
        return host
    return f"[IPv6:{address.partition('%')[0]}]" if ip_address(address).version == 6 else f"[{address}]"


def _sign_in_with_token(connection: smtplib.SMTP, mailbox: str) -> None:
    from connectors.base import NotSent

    tokens = _tokens(settings.EMAIL_OAUTH)
    try:
        bearer = tokens.header(time.monotonic() + connection.timeout) or ""
    except NotSent as error:
        raise NoToken(str(error)) from None
    # Any later challenge is an error's details, which the server wants acknowledged with an empty line.
    answers = iter([f"user={mailbox}\x01auth={bearer}\x01\x01"])
    connection.ehlo_or_helo_if_needed()
    try:
        connection.auth("XOAUTH2", lambda challenge=None: next(answers, ""), initial_response_ok=False)
    except smtplib.SMTPAuthenticationError:
        tokens.discard(bearer)
        raise


@cache
def _tokens(client: Any) -> "Credentials":
    """Imported late, as few gates need it."""
    from connectors.auth import Credentials
    from connectors.declarations import OAuth2, Remote
    from connectors.wire import Wire

    remote = Remote(max_reply_bytes=65_536)
    remote.secrets.declare(client.client_secret)
    auth = OAuth2(type="oauth2", send_credentials="body", **vars(client))
    return Credentials(auth, Wire("The token service", remote))
