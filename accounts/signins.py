"""The record of sign-ins. The audit log cannot be erased, so network addresses go only to the ordinary log."""

import logging

from accounts.models import Person
from audit.chain import record
from audit.events import GATE, Event

log = logging.getLogger(__name__)


def succeeded(event: Event, person: Person, methods: list[str], address: str) -> None:
    record(event, person.actor, detail={"person": person.username, "methods": methods})
    log.info("%s: %s, by %s, from %s", event, person.username, " and ".join(methods), address)


def failed(person: Person | None, reason: str, address: str) -> None:
    """A name that is nobody's is left out, since it is often a password typed in the wrong place."""
    name = person.username if person else None
    record(Event.SIGN_IN_FAILED, GATE, detail={"person": name, "reason": reason})
    log.warning("%s: %s, %s, from %s", Event.SIGN_IN_FAILED, name or "nobody known", reason, address)


def signed_out(person: Person) -> None:
    record(Event.SIGNED_OUT, person.actor, detail={"person": person.username, "sessions": "this"})
