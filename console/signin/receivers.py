"""What allauth tells only by signal. urls.py imports this."""

from typing import Any

from allauth.account.adapter import get_adapter
from allauth.account.signals import authentication_step_completed
from allauth.mfa import signals as mfa
from allauth.mfa.models import Authenticator
from django.dispatch import Signal, receiver

from accounts import credentials, signins
from accounts.models import Person
from audit.events import Event
from console.signin.adapters import FACTORS, method_of
from console.signin.middleware import SECOND_FACTOR

CHANGES = {mfa.authenticator_added: "added", mfa.authenticator_removed: "removed", mfa.authenticator_reset: "replaced"}


@receiver(authentication_step_completed)
def proved_again(request: Any, user: Person, reauthenticated: bool = False, **proof: Any) -> None:
    if reauthenticated:
        signins.succeeded(Event.REAUTHENTICATED, user, [method_of(proof)], get_adapter().get_client_ip(request))
        request.session.cycle_key()


@receiver(mfa.authentication_failed)
def wrong_code(request: Any, user: Person, **_: Any) -> None:
    signins.failed(user, "wrong_code", get_adapter().get_client_ip(request))


@receiver(list(CHANGES))
def second_factor_changed(signal: Signal, request: Any, user: Person, authenticator: Authenticator, **_: Any) -> None:
    credentials.changed(user, FACTORS[authenticator.type], CHANGES[signal], user.actor)
    credentials.sign_out_elsewhere(user, request.session)
    request.session[SECOND_FACTOR] = credentials.second_factors_of(user).exists()
