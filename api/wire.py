"""Between aiohttp's requests and responses, and Django's."""

import asyncio
import io
from typing import Any
from urllib.parse import unquote_to_bytes

from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError
from django.http import HttpResponse, StreamingHttpResponse

from common.strict_json import BadJson, TooLarge

BODY_SECONDS = 60


async def read_body(request: web.BaseRequest, most_bytes: int) -> bytes:
    """Raises a `Refusal`. aiohttp then reads on for a while, or a caller who is still sending would not hear why."""
    if request.headers.get("Expect", "").lower() == "100-continue" and request.version == HttpVersion11:
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # the answer itself has not begun
    body = bytearray()
    try:
        async with asyncio.timeout(None if request.content.is_eof() else BODY_SECONDS):
            while len(body) <= most_bytes and not request.content.at_eof():
                body += await request.content.readany()
    except (OSError, HttpProcessingError, web.RequestPayloadError):
        raise BadJson(f"The body did not arrive whole within {BODY_SECONDS} seconds.") from None
    if len(body) > most_bytes:
        raise TooLarge(f"The body is over the limit of {most_bytes:,} bytes.")
    return bytes(body)


def environ_of(request: web.BaseRequest, body: bytes) -> dict[str, Any]:
    address = request.rel_url
    environ: dict[str, Any] = {
        "REQUEST_METHOD": request.method,
        "PATH_INFO": unquote_to_bytes(_as_sent(address.raw_path)).decode("latin-1"),
        "QUERY_STRING": _as_sent(address.raw_query_string).decode("latin-1"),
        "SERVER_NAME": "unnamed",  # so that a request with no Host header is refused
        "SERVER_PORT": "80",
        "REMOTE_ADDR": request.remote or "",
        "CONTENT_LENGTH": str(len(body)),
        "wsgi.input": io.BytesIO(body),
        "wsgi.url_scheme": "http",
    }
    for raw_name, raw_value in request.raw_headers:
        if b"_" in raw_name:  # it would pass for the header with dashes, which a proxy vouches for
            continue
        name, value = raw_name.decode("latin-1").upper().replace("-", "_"), raw_value.decode("latin-1")
        if name != "CONTENT_TYPE":
            name = f"HTTP_{name}"
        environ[name] = f"{environ[name]}{'; ' if name == 'HTTP_COOKIE' else ','}{value}" if name in environ else value
    return environ


def whole(response: HttpResponse) -> web.Response:
    return web.Response(body=response.content, status=response.status_code, headers=_headers(response))


def stream(
    response: StreamingHttpResponse, request: web.BaseRequest, loop: asyncio.AbstractEventLoop
) -> web.StreamResponse:
    """Call it on the view's thread, which its database cursor belongs to."""
    streamed = web.StreamResponse(status=response.status_code, headers=_headers(response))
    try:
        asyncio.run_coroutine_threadsafe(streamed.prepare(request), loop).result()
        for chunk in response if request.method != "HEAD" else ():
            asyncio.run_coroutine_threadsafe(streamed.write(chunk), loop).result()
    finally:
        response.close()
    return streamed


def _headers(response: HttpResponse | StreamingHttpResponse) -> list[tuple[str, str]]:
    cookies = [("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values()]
    return [("Server", "secondkey"), *response.items(), *cookies]  # aiohttp's own would give its version and Python's


def _as_sent(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
