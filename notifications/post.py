"""One POST to a channel. Its URL is a secret, and so is anything that might echo it: no error repeats either."""

import asyncio
import re
import socket
import ssl
from collections.abc import Container
from datetime import timedelta
from functools import cache

import httpx
from pydantic import SecretStr

from connectors import event_loop
from connectors.wire import Reply
from notifications.attempts import Undelivered

TIMEOUT_SECONDS = 15
MOST_REPLY_BYTES = 65_536
BUSY = {429, 502, 503, 504}
GONE = 410
PAUSE_WHEN_GONE = timedelta(hours=1)

_ERROR_CODE = re.compile(rb"[a-z]{2,20}(_[a-z]{2,20}){1,5}")  # as Slack gives them: channel_is_archived
_CAUSES = {
    TimeoutError: f"There was no answer in {TIMEOUT_SECONDS} seconds.",
    socket.gaierror: "Its host name was not found.",
    ssl.SSLCertVerificationError: "Its TLS certificate is not trusted.",
    ssl.SSLError: "The TLS handshake failed.",
    httpx.ProxyError: "The proxy refused the connection.",
    httpx.ConnectError: "It could not be reached.",
}


def post(url: SecretStr, body: bytes, headers: dict[str, str], *, final: Container[int] = ()) -> None:
    """`final` are the statuses with which this service says that it will never take the message."""
    try:
        reply = event_loop.run(_exchange(_client(), url.get_secret_value(), body, headers))
    except (httpx.HTTPError, OSError) as error:
        raise Undelivered(_cause(error), outage=True) from None
    if reply.ok:
        return
    code = reply.body.strip()
    said = f" {code.decode()}" if _ERROR_CODE.fullmatch(code) and code.decode() not in url.get_secret_value() else ""
    reason = f"It answered {reply.status}{said}.{' Redirects are not followed.' if reply.status // 100 == 3 else ''}"
    if reply.status == GONE:
        raise Undelivered(reason, final=True, outage=True, retry_after=PAUSE_WHEN_GONE)
    raise Undelivered(reason, final=reply.status in final, outage=reply.status in BUSY, retry_after=reply.retry_after)


async def _exchange(client: httpx.AsyncClient, url: str, body: bytes, headers: dict[str, str]) -> Reply:
    async with asyncio.timeout(TIMEOUT_SECONDS), client.stream("POST", url, content=body, headers=headers) as response:
        start = b""
        async for chunk in response.aiter_raw():
            start += chunk
            if len(start) > MOST_REPLY_BYTES:
                break
        return Reply(response.status_code, response.headers, start)


@cache
def _client() -> httpx.AsyncClient:
    headers = {"Content-Type": "application/json", "Accept-Encoding": "identity", "User-Agent": "Secondkey"}
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=1.5)
    return httpx.AsyncClient(headers=headers, timeout=None, limits=limits)


def _cause(error: BaseException) -> str:
    chain = [error]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner)
    known = (words for kind, words in _CAUSES.items() if any(isinstance(each, kind) for each in chain))
    return next(known, "The connection was lost.")
