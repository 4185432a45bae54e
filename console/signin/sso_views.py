from datetime import timedelta

from allauth.account.adapter import get_adapter
from allauth.account.utils import get_next_redirect_url
from allauth.decorators import rate_limit
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET

from accounts import signins, sso
from common.errors import Forbidden, Refusal
from console.pages import signed_in
from console.signin import provider
from console.signin.recency import PROVIDER_CHECKED_AT

NEXT = "after_single_sign_on"


# A link, not a form: the content security policy lets a form lead only to the gate itself.
@require_GET
@rate_limit(action="login", limit_get=True)
def start(request: HttpRequest) -> HttpResponse:
    provider.configured()
    request.session[NEXT] = get_next_redirect_url(request) or settings.LOGIN_REDIRECT_URL
    checked_within = timedelta(minutes=1) if request.user.is_authenticated else settings.SESSION_LIFETIME
    try:
        return provider.send_to_provider(request, checked_within=checked_within)
    except Refusal as refusal:
        return _turn_back(request, refusal)


@require_GET
@rate_limit(action="single_sign_on", limit_get=True)
def callback(request: HttpRequest) -> HttpResponse:
    roles_by_group = provider.configured().roles_by_group
    adapter, destination = get_adapter(request), request.session.pop(NEXT, None)
    if destination is None:
        return _turn_back(request, Refusal("That sign-in was not started in this browser. Try again."))
    try:
        claims = provider.claims_in_reply(request)
        person = sso.admit(claims.identity, roles_by_group)
    except Refusal as refusal:
        reason = "not_admitted" if isinstance(refusal, Forbidden) else "provider_error"
        signins.failed(None, reason, adapter.get_client_ip(request))
        return _turn_back(request, refusal)
    adapter.open_session(request, person, ["single_sign_on"])
    if claims.auth_time:
        request.session[PROVIDER_CHECKED_AT] = claims.auth_time
    return redirect(destination)


@signed_in
@require_GET
def confirm(request: HttpRequest) -> HttpResponse:
    return render(request, "account/sso_confirm.html", {"provider": provider.configured().name})


def _turn_back(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    messages.error(request, str(refusal))
    return redirect("account_login")
