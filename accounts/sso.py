"""Who a single sign-on provider's user is here, and which roles their groups give them."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass

from allauth.mfa.models import Authenticator
from django.db import transaction

from accounts import credentials, people, sessions
from accounts.models import AUDITOR, Person
from accounts.names import NAME, folded
from audit.events import GATE, Event
from common.errors import Forbidden

RolesByGroup = Mapping[str, frozenset[str]]


@dataclass(frozen=True)
class Identity:
    id: str  # issuer and subject, which the provider never gives to anybody else
    email: str | None  # only if the provider has verified it: anybody can type an address
    full_name: str
    groups: frozenset[str]


def admit(identity: Identity, roles_by_group: RolesByGroup) -> Person:
    """The person, with their roles brought up to date. Somebody new gets in only by a group that gives a role."""
    granted = {role for group in identity.groups for role in roles_by_group.get(group, ())}
    with transaction.atomic():
        locked = Person.objects.select_for_update(no_key=True)
        person = locked.filter(sso_id=identity.id).first()
        if person is None:
            if identity.email is None:
                raise Forbidden("Your provider did not give a verified email address, so we cannot tell who you are.")
            person = locked.filter(email=identity.email).first()
        if person is None:
            return _add(identity, identity.email or "", granted)
        if not person.is_active:
            raise Forbidden("Your account is disabled. Ask an admin.")
        if person.sso_id != identity.id:
            _link(person, identity)
        before = copy(person)
        person.roles = _allowed(set(person.roles).difference(*roles_by_group.values()) | granted)
        if identity.email and folded(identity.email) not in people.names_of(person):
            # Agents will now name them by it, and they must not approve those requests either.
            person.aliases = sorted({*person.aliases, identity.email})
        people.save_changes(before, person, GATE)
    return person


def _add(identity: Identity, email: str, granted: set[str]) -> Person:
    if not granted or not NAME.fullmatch(email):
        raise Forbidden("You have no account here. Ask an admin to add you, or to put you in a group that has a role.")
    person = Person(username=email, full_name=identity.full_name, sso_id=identity.id)
    person.set_unusable_password()
    people.describe(person, email, _allowed(granted), ())
    people.save(person, Event.PERSON_ADDED, GATE)
    return person


def _link(person: Person, identity: Identity) -> None:
    if person.sso_id:
        raise Forbidden("That email address belongs to another account at your provider. Ask an admin.")
    # With any other way in, they would keep their roles after leaving the groups that gave them.
    person.sso_id = identity.id
    person.set_unusable_password()
    Authenticator.objects.filter(user=person).delete()
    sessions.end_all(person)
    person.save()
    credentials.changed(person, "single_sign_on", "connected", GATE)


def _allowed(roles: set[str]) -> list[str]:
    return [AUDITOR] if AUDITOR in roles else sorted(roles)
