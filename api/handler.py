"""Django's handler, cut down for the API."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import UUID

from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import reverse
from django.urls.converters import UUIDConverter
from django.utils.log import log_response

from api import endpoints
from api.responses import problem_for

_ANY_ID = str(UUID(int=0))
_PROPOSE = reverse("api:propose")
_ONE_REQUEST = re.compile(reverse("api:get_request", args=[_ANY_ID]).replace(_ANY_ID, f"({UUIDConverter.regex})"))


class _Routed(WSGIHandler):
    def load_middleware(self, is_async: bool = False) -> None:
        """The API has no cookies, forms or pages, so it goes through none of their middleware."""
        vars(self).update(_view_middleware=[], _template_response_middleware=[], _exception_middleware=[])
        self._middleware_chain = convert_exception_to_response(self._get_response)  # type: ignore[attr-defined]


class _BareRequest(HttpRequest):
    """All that the two busiest views read."""

    def __init__(self, environ: dict[str, Any]) -> None:
        self.META, self.method, self.path = environ, environ["REQUEST_METHOD"], environ["PATH_INFO"]
        self._body = environ["wsgi.input"].read()


_routed = _Routed()


def answer(environ: dict[str, Any]) -> HttpResponseBase:
    """The two busiest views are called directly: routing would take a quarter of their time."""
    method, path = environ["REQUEST_METHOD"], environ["PATH_INFO"]
    if method == "POST" and path == _PROPOSE:
        return _directly(endpoints.propose, environ)
    if method == "GET" and (one := _ONE_REQUEST.fullmatch(path)):
        return _directly(partial(endpoints.get_request, id=UUID(one[1])), environ)
    return _routed.get_response(WSGIRequest(environ))


def _directly(view: Callable[[HttpRequest], HttpResponse], environ: dict[str, Any]) -> HttpResponse:
    request = _BareRequest(environ)
    try:
        return view(request)
    except Exception as error:
        response = problem_for(error)
    log_response("%s: %s", response.reason_phrase, request.path, response=response, request=request)
    return response
