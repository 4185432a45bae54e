"""Email about a person's own account. It leaves once the change has been committed."""

import logging
from threading import Thread

from django.conf import settings
from django.core.mail import send_mail
from django.db import transaction

from accounts.models import Person
from audit.events import OPERATOR, Actor

log = logging.getLogger(__name__)


def send(person: Person, subject: str, *paragraphs: str) -> bool:
    body = "\n\n".join([f"Hello {person},", *paragraphs])
    try:
        send_mail(f"[Secondkey] {subject}", body + "\n", None, [person.email])
    except (OSError, ValueError) as error:
        log.error("Could not email %s (%s): %s", person.username, subject, error)
        return False
    return True


def send_unhurried(person: Person, subject: str, *paragraphs: str) -> None:
    """For a page whose speed must not tell a stranger whether an account exists."""
    Thread(target=send, args=(person, subject, *paragraphs)).start()


def changed(person: Person, subject: str, what_happened: str) -> None:
    where = f"Your account is {person.username} at {settings.SECONDKEY_URL}."
    warning = "If you did not expect this, tell whoever is in charge of security where you work, at once."
    transaction.on_commit(lambda: send(person, subject, what_happened, where, warning))


def email_changed(before: Person, new_email: str, actor: Actor) -> None:
    changed(
        before,
        "Your email address was changed",
        f"{who(actor, before)} changed your email address to {new_email}. "
        "Whoever reads mail there can now reset your password.",
    )


def who(actor: Actor, reader: Person) -> str:
    if actor == reader.actor:
        return "You"
    kind, _, name = actor.partition(":")
    if kind == "person":
        return f"The admin {name}"
    return "Somebody on the server's command line" if actor == OPERATOR else "Your company's single sign-on"
