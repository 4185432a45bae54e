"""Turns environment variables into settings, refusing a value that it cannot understand."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

import dj_database_url

from common.errors import Refusal

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "[::1]")
SMTP_PORTS = {"smtp": 25, "smtp+tls": 587, "smtps": 465}


def text(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def number(name: str, default: int, *, least: int = 1) -> int:
    value = text(name, str(default))
    if not value.isdecimal() or int(value) < least:
        raise Refusal(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def choice(name: str, default: str, *allowed: str) -> str:
    value = text(name, default).lower()
    if value not in allowed:
        raise Refusal(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")
    return value


def split_url(name: str, url: str, *schemes: str) -> SplitResult:
    # The message never repeats the URL, which may hold a password.
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        raise Refusal(f"{name} is not a valid URL. Check its port, and percent-encode its password.") from None
    if parts.scheme not in schemes:
        raise Refusal(f"{name} must start with {' or '.join(f'{scheme}://' for scheme in schemes)}.")
    return parts


def public_url() -> str:
    if not (url := text("SECONDKEY_URL")):
        return ""
    parts = split_url("SECONDKEY_URL", url, "https", "http")
    if not parts.hostname or parts.path.strip("/") or parts.query or parts.fragment or parts.username:
        raise Refusal("SECONDKEY_URL must be a scheme and a host, with no path, such as https://gate.example.com.")
    return f"{parts.scheme}://{parts.netloc.lower()}"


def host_of(url: str) -> str:
    host = urlsplit(url).hostname or ""
    return f"[{host}]" if ":" in host else host


def database(name: str, url: str) -> dict[str, Any]:
    split_url(name, url, "postgresql", "postgres")
    parsed: dict[str, Any] = dict(dj_database_url.parse(url))
    if not parsed["NAME"]:
        raise Refusal(f"{name} must end in the database's name, as in postgresql://user@host/secondkey.")
    # Without these, a database that vanishes from the network holds its callers for a quarter of an hour.
    patience = {"connect_timeout": 5, "keepalives_idle": 30, "keepalives_interval": 10, "tcp_user_timeout": 30_000}
    return parsed | {"ENGINE": "secondkey.database", "OPTIONS": patience | parsed.get("OPTIONS", {})}


def redis_url() -> str:
    if url := text("REDIS_URL"):
        split_url("REDIS_URL", url, "redis", "rediss", "unix")
    return url


def mail_server(url: str) -> tuple[str, int, str, str, str]:
    """Host, port, user, password and security: "starttls", "tls" or "none"."""
    parts = split_url("EMAIL_URL", url, *SMTP_PORTS)
    if not parts.hostname or parse_qs(parts.query):
        raise Refusal("EMAIL_URL must look like smtp://host:port, smtp+tls://user:password@host or smtps://host.")
    security = {"smtp": "none", "smtp+tls": "starttls", "smtps": "tls"}[parts.scheme]
    if security == "none" and parts.password and host_of(url) not in LOOPBACK_HOSTS:
        security = "tls" if parts.port == SMTP_PORTS["smtps"] else "starttls"  # A password never travels in clear.
    port = parts.port or SMTP_PORTS[parts.scheme]
    return parts.hostname, port, unquote(parts.username or ""), unquote(parts.password or ""), security


def stored_secret(path: Path) -> str:
    """Made on first use. Processes that race to make it all end up with the same one."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()
