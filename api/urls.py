from collections.abc import Callable
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.urls import URLPattern, path, re_path
from django.views.decorators.csrf import csrf_exempt

from api import endpoints, ledger, replies
from api.base import agent_api
from api.responses import problem, problem_for

api = agent_api(endpoints.router, replies.router, ledger.router)


def _with_problems(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """django-ninja answers a wrong method by itself, in plain text."""

    @csrf_exempt
    def answer(request: HttpRequest, **path_values: Any) -> HttpResponse:
        response = view(request, **path_values)
        if response.status_code != 405:
            return response
        refusal = problem(405, f"This path takes {response['Allow']}.")
        refusal["Allow"] = response["Allow"]
        return refusal

    return answer


@csrf_exempt
def not_found(request: HttpRequest) -> HttpResponse:
    return problem_for(Http404())


_patterns, *_names = api.urls
for _pattern in _patterns:
    assert isinstance(_pattern, URLPattern)
    _pattern.callback = _with_problems(_pattern.callback)

urlpatterns = [path("", (_patterns, _names[0], _names[1])), re_path("", not_found)]
