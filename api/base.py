"""How every endpoint authenticates, reads its body and reports errors."""

import logging
import time
from functools import cache
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import pydantic
from django.http import Http404, HttpRequest
from ninja import NinjaAPI, Router
from ninja.errors import HttpError, ValidationError
from ninja.parser import Parser
from ninja.security.base import AuthBase

from api.calls import Caller, Unauthorized, authenticate
from api.rate_limit import RateLimited
from api.responses import problem_for
from api.schemas import Problem, ProposalIn
from common import strict_json
from connectors import replies

Model = TypeVar("Model", bound=pydantic.BaseModel)

log = logging.getLogger(__name__)
_last_logged: dict[type[Exception], int] = {}


class AgentRequest(HttpRequest):
    auth: Caller


def caller_of(request: HttpRequest, *, provisionally: bool = False) -> Caller:
    try:
        return authenticate(request.META.get("HTTP_AUTHORIZATION", ""), provisionally=provisionally)
    except (Unauthorized, RateLimited) as refusal:
        _log_refusal(request, refusal)
        raise


class AgentKey(AuthBase):
    openapi_type, openapi_scheme = "http", "bearer"

    def __call__(self, request: HttpRequest) -> Caller:
        return caller_of(request)


def is_report(path: str) -> bool:
    return path.endswith("/report")


class StrictParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        if not is_report(request.path):
            return strict_json.parse(request.body)
        # The tool has run, so whatever it returned is taken, with what cannot be stored escaped.
        try:
            return replies.parse(request.body)
        except ValueError as error:
            raise strict_json.BadJson(f"The body is not valid JSON: {error}") from None

    def parse_querydict(self, data: Any, list_fields: list[str], request: HttpRequest) -> dict[str, Any]:
        values = super().parse_querydict(data, list_fields, request)
        strict_json.check(values)
        return values


class AgentApi(NinjaAPI):
    def get_openapi_schema(self, **options: Any) -> Any:
        """django-ninja has one media type for all responses, and problems have their own."""
        schema = super().get_openapi_schema(**options)
        for model in (Problem, ProposalIn):
            own = model.model_json_schema(ref_template="#/components/schemas/{model}")
            schema["components"]["schemas"] |= {**own.pop("$defs"), model.__name__: own}
        content = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
        for path in schema["paths"].values():
            for operation in path.values():
                operation["responses"]["4XX"] = {"description": "Refused. `detail` says why.", "content": content}
                operation["responses"][503] = {"description": "The database is unreachable.", "content": content}
        return schema


# The two busiest endpoints read their own key and parameters, so that `api.handler` can call them directly.


def body_of(request: HttpRequest, model: type[Model]) -> Model:
    return _validated(("body", "body"), model, strict_json.parse(request.body) if request.body else None)


def query_of(request: HttpRequest, model: type[Model]) -> Model:
    query = request.META.get("QUERY_STRING")
    return _validated(("query",), model, dict(parse_qsl(query))) if query else _defaults(model)


def headers_of(request: HttpRequest, model: type[Model]) -> Model:
    meta = request.META
    given = {name: meta[key] for name in model.__pydantic_fields__ if (key := f"HTTP_{name.upper()}") in meta}
    return _validated(("header",), model, given) if given else _defaults(model)


def documented(body: type[pydantic.BaseModel] | None = None, **models: type[pydantic.BaseModel]) -> dict[str, Any]:
    """OpenAPI for what is read by `caller_of`, `body_of`, `query_of` and `headers_of`."""
    operation: dict[str, Any] = {
        "security": [{AgentKey.__name__: []}],
        "parameters": [
            {"in": place, "name": name.title().replace("_", "-") if place == "header" else name, "schema": schema}
            | {"description": schema["description"]}
            for place, model in models.items()
            for name, schema in model.model_json_schema()["properties"].items()
        ],
    }
    if body:
        content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{body.__name__}"}}}
        operation["requestBody"] = {"content": content, "required": True}
    return operation


def _log_refusal(request: HttpRequest, refusal: Exception) -> None:
    """At most one line a second of each kind, so that a flood of calls is not a flood of lines."""
    second = int(time.monotonic())
    if _last_logged.get(type(refusal)) != second:
        _last_logged[type(refusal)] = second
        client = request.META.get("REMOTE_ADDR")
        log.warning("Refused %s %s from %s: %s", request.method, request.path[:200], client, refusal)


@cache
def _defaults(model: type[Model]) -> Model:
    return model()


def _validated(place: tuple[str, ...], model: type[Model], values: object) -> Model:
    try:
        return model.model_validate(values)
    except pydantic.ValidationError as error:
        raise ValidationError([{"loc": place + each["loc"], "msg": each["msg"]} for each in error.errors()]) from None


def agent_api(*routers: Router) -> NinjaAPI:
    api = AgentApi(
        title="Secondkey",
        version="1",
        description="Propose a tool call, wait for its verdict, and claim or follow it.",
        urls_namespace="api",
        auth=AgentKey(),
        parser=StrictParser(),
    )
    for kind in (Exception, HttpError, ValidationError, Http404):
        api.add_exception_handler(kind, lambda request, error: problem_for(error))  # type: ignore[arg-type]
    for router in routers:
        api.add_router("", router)
    return api
