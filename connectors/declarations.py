"""What `connectors.yaml` can say."""

import re
import ssl
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from hashlib import sha256
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from django.conf import settings
from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    model_validator,
)

from common.durations import Duration
from common.errors import Refusal
from connectors.http.operations import Operation
from connectors.secrets import Secrets

_PARAMETER = re.compile(r"%%|%\((\w+)\)s")


def _url(text: str) -> str:
    if "${" in text:  # Its variable is not set, which `Remote.problem` reports.
        return text
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not text.isascii() or not text.isprintable() or " " in text:
        raise ValueError("Expected an address that starts with https:// or http://")
    return text


def _without_password(text: str) -> str:
    if "@" in urlsplit(text).netloc:
        raise ValueError("Give credentials under `auth` or `headers`, and not in the address")
    return text


def encrypted(url: str) -> str:
    """For what is only ever offered over TLS. A stand-in on this machine may do without."""
    parts = urlsplit(url)
    if parts.scheme == "http" and not re.fullmatch(r"localhost|::1|127(\.\d+){3}", parts.hostname or ""):
        raise ValueError("Use https:// here, or a secret would cross the network unencrypted")
    return url


def _without_query(text: str) -> str:
    if "?" in text or "#" in text:
        raise ValueError("This address cannot have a query or a fragment")
    return text


def _header_text(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        raise ValueError("A header holds one line of ASCII")
    return text.strip()


def _read_operation(text: str) -> str:
    try:
        method = Operation.parse(text).method
    except Refusal as refusal:
        raise ValueError(str(refusal)) from None
    if method not in ("GET", "POST"):
        raise ValueError(f"A {method} changes something, so it cannot be a read")
    return text


def _database_url(text: str) -> str:
    with suppress(ProgrammingError):
        # Without a host, libpq would take the one that the gate's own environment names.
        if "${" in text or conninfo_to_dict(text).get("host"):
            return text
    raise ValueError("Expected an address such as postgresql://user:password@host/database")


def _some_time(length: timedelta) -> timedelta:
    if not length:
        raise ValueError("This cannot be zero")
    return length


Url = Annotated[str, AfterValidator(_url), AfterValidator(_without_password)]
BaseUrl = Annotated[Url, AfterValidator(_without_query)]
HeaderText = Annotated[str, AfterValidator(_header_text)]
Headers = dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")], HeaderText]
ReadOperation = Annotated[str, AfterValidator(_read_operation)]
Timeout = Annotated[Duration, AfterValidator(_some_time)]
InHome = Annotated[str, AfterValidator(lambda path: str(settings.HOME / path))]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, defer_build=True)

    def __repr_args__(self) -> list[tuple[str, object]]:
        return []  # A traceback or an error tracker would show the secrets.


class Bearer(Part):
    type: Literal["bearer"]
    token: HeaderText


class Basic(Part):
    type: Literal["basic"]
    username: str
    password: str = ""


class OAuth2(Part):
    type: Literal["oauth2"]
    token_url: Annotated[Url, AfterValidator(encrypted)]  # RFC 6749 §3.2
    client_id: str
    client_secret: str
    scope: str | None = None
    audience: str | None = None
    send_credentials: Literal["header", "body"] = "header"


Auth = Annotated[Bearer | Basic | OAuth2, Field(discriminator="type")]


class Paging(Part):
    """How one list comes in pages. With no `param` and no `next_url`, its replies link to the next."""

    items: str | None = None  # each of these five is a path in the reply, such as `meta.next`
    next_url: str | None = None
    cursor: str | None = None
    more: str | None = None
    total: str | None = None
    last_item: str | None = None  # the field of a page's last item that asks for the next
    first_page: Literal[0, 1] | None = None
    offset: bool = False
    param: str | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        ways = sum(map(bool, [self.cursor, self.last_item, self.first_page is not None, self.offset]))
        if ways != bool(self.param) or (self.param and self.next_url):
            raise ValueError("Give `next_url`, or `param` with one of `cursor`, `last_item`, `first_page` and `offset`")
        return self


def _as_patterns(given: object) -> list[object]:
    choices = given if isinstance(given, list) else [given]
    return [str(each).lower() if isinstance(each, int) else each for each in choices]


Patterns = dict[str, Annotated[list[str | None], BeforeValidator(_as_patterns)]]


class Listing(Part):
    """Where a back office lists what some tools did, for reconciliation. Fields are named by paths, such as `a.b`."""

    tools: list[str] = Field(min_length=1)
    read: str
    values: dict[str, Any] = Field({}, alias="with")
    items: str | None = None
    cursor: str | None = None
    param: str | None = None
    only: Patterns = {}
    id: str = "id"
    reference: str | None = None
    reply_id: str | None = None
    amount: str | None = None
    amount_minor: str | None = None
    currency: str | None = None
    created_at: str | None = None
    timezone: ZoneInfo | None = None
    status: str | None = None
    statuses: dict[str, Literal["succeeded", "pending", "failed"]] = {}
    by_hand: Patterns = {}
    order: str | None = None
    customer: str | None = None
    starting: AwareDatetime | None = None
    lag: Duration = timedelta(minutes=1)
    look_back: Duration = timedelta(days=30)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not (self.reference or self.reply_id):
            raise ValueError("Say how an item is matched to its request, with `reference`, `reply_id` or both")
        if bool(self.amount) + bool(self.amount_minor) != bool(self.currency):
            raise ValueError("Give `currency` with one of `amount` and `amount_minor`, or none of the three")
        for one, other in (("status", "statuses"), ("cursor", "param")):
            if bool(getattr(self, one)) != bool(getattr(self, other)):
                raise ValueError(f"`{one}` and `{other}` go together")
        return self

    @cached_property
    def digest(self) -> str:
        return sha256(
            self.model_dump_json(exclude={"values", "lag", "look_back", "order", "customer"}).encode()
        ).hexdigest()


Listings = dict[Annotated[str, Field(pattern=r"^[\w-]{1,64}$")], Listing]


class Remote(Part):
    timeout: Timeout = timedelta(seconds=10)
    max_reply_bytes: int = Field(5_000_000, gt=0)
    ca_file: InHome | None = None
    proxy: Annotated[str, AfterValidator(_url)] | None = None
    _secrets: Secrets = PrivateAttr(default_factory=Secrets)
    _problem: str | None = None

    @property
    def secrets(self) -> Secrets:
        return self._secrets

    @property
    def problem(self) -> str | None:
        """Why it cannot be called. Policies that name it still load, and the other connectors still work."""
        return self._problem

    def complete(self, secrets: Secrets) -> None:
        self._secrets = secrets
        for secret in self.credentials():
            secrets.declare(secret)
        if secrets.missing:
            self._problem = secrets.unreadable or f"set {', '.join(dict.fromkeys(secrets.missing))} in the environment."
        elif self.ca_file:
            try:
                ssl.create_default_context(cafile=self.ca_file)
            except OSError:
                self._problem = "its ca_file is missing, or is not a certificate in PEM form."

    def address_of(self, url: str | None) -> str | None:
        """Where a connection to that address goes first."""
        return None if self.problem else self.proxy or url

    @property
    def too_long(self) -> str:
        return f"it is longer than {self.max_reply_bytes:,} bytes"

    def cause_of(self, error: BaseException) -> str:
        if isinstance(error, TimeoutError):
            return f"it took more than {self.timeout.total_seconds():g} s"
        return self.secrets.quote(str(error)) or "the connection was lost"

    def credentials(self) -> list[str]:
        """What is secret even when it is written in the file itself."""
        return []


class OverHttp(Remote):
    lists: Listings = {}
    headers: Headers = {}
    auth: Auth | None = None

    def credentials(self) -> list[str]:
        given = self.auth.model_dump(include={"token", "password", "client_secret"}) if self.auth else {}
        return [*given.values(), *(value.rpartition(" ")[2] for value in self.headers.values())]


class Http(OverHttp):
    type: Literal["http"]
    base_url: BaseUrl
    body: Literal["json", "form"] = "json"
    reads: list[ReadOperation] = []
    graphql: Annotated[str, Field(pattern=r"^/[\w./-]*$")] | None = None
    pages: dict[ReadOperation, Paging] = {}
    max_pages: int = Field(100, gt=0)
    idempotent: bool = False
    key_ttl: Duration = timedelta(hours=24)
    not_found: re.Pattern[str] | None = None
    check_path: Annotated[str, Field(pattern="^/[^{}]*$")] | None = None


class Stripe(Remote):
    type: Literal["stripe"]
    api_key: HeaderText
    account: HeaderText | None = None
    base_url: Annotated[BaseUrl, AfterValidator(encrypted)] = "https://api.stripe.com"
    timeout: Timeout = timedelta(seconds=30)

    def credentials(self) -> list[str]:
        return [self.api_key]


class Mcp(OverHttp):
    type: Literal["mcp"]
    url: Url | None = None
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    reads: list[str] = []
    errors_are_refusals: bool = False
    timeout: Timeout = timedelta(seconds=30)

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if (self.url is None) == (self.command is None):
            raise ValueError("Give either `url` or `command`")
        if (self.args or self.env) if self.url else (self.headers or self.auth or self.ca_file or self.proxy):
            raise ValueError(
                "`args` and `env` go with `command`; `headers`, `auth`, `ca_file` and `proxy` go with `url`"
            )
        return self

    def credentials(self) -> list[str]:
        return [*self.env.values(), *super().credentials()]


class Query(Part):
    sql: str
    one: bool = False

    @property
    def parameters(self) -> set[str]:
        return set(filter(None, _PARAMETER.findall(self.sql)))

    @model_validator(mode="after")
    def _has_only_named_parameters(self) -> Self:
        if "%" in _PARAMETER.sub("", self.sql):
            raise ValueError("Write a parameter as %(name)s, and a percent sign as %%")
        return self


class Sql(Remote):
    type: Literal["sql"]
    url: Annotated[str, AfterValidator(_database_url)]
    password: str | None = None  # so that it need not be percent-encoded
    queries: dict[Annotated[str, Field(pattern=r"^[\w.-]+$")], Query]
    lists: Listings = {}
    max_rows: int = Field(10_000, gt=0)
    max_connections: int = Field(4, gt=0)
    max_lag: Timeout | None = timedelta(seconds=10)
    proxy: None = None

    def credentials(self) -> list[str]:
        in_url = None if "${" in self.url else conninfo_to_dict(self.url).get("password")
        return [str(secret) for secret in (self.password, in_url) if secret]


class Ledger(Part):
    type: Literal["ledger"]
    provider: str | None = None


Declaration = Annotated[Http | Stripe | Mcp | Sql | Ledger, Field(discriminator="type")]
