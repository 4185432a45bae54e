"""Adding, changing and disabling people. `by` is the admin who does it, or None on the command line."""

from collections.abc import Iterable

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import IntegrityError, transaction

from accounts.models import ADMIN, AUDITOR, Person
from accounts.names import checked_name, checked_roles, folded
from audit.canonical import canonical, digest
from audit.chain import record
from audit.events import OPERATOR, Actor, Event
from common import sql
from common.errors import Conflict, Forbidden, NotFound, Refusal


def as_admin(by: Person | None) -> Actor:
    if by is None:
        return OPERATOR
    if not (by.is_active and by.is_admin):
        raise Forbidden("Only an admin can do this.")
    return by.actor


def person_named(name: str) -> Person:
    try:
        return Person.objects.get_by_natural_key(name)
    except Person.DoesNotExist:
        raise NotFound(f"There is no person named {name!r}.") from None


def add_person(
    name: str,
    email: str,
    *,
    roles: Iterable[str] = (),
    aliases: Iterable[str] = (),
    full_name: str = "",
    password: str | None = None,
    by: Person | None,
) -> Person:
    actor = as_admin(by)
    person = Person(username=checked_name(name, "a person's name"), full_name=full_name)
    _describe(person, email, roles, aliases)
    if password is not None:
        try:
            validate_password(password, person)
        except ValidationError as error:
            raise Refusal(" ".join(error.messages)) from None
    person.set_password(password)
    _save(person, Event.PERSON_ADDED, actor)
    return person


def change_person(
    person_id: int, *, email: str, roles: Iterable[str], aliases: Iterable[str], full_name: str, by: Person | None
) -> Person:
    actor = as_admin(by)
    with transaction.atomic():
        person = _lock(person_id)
        old_roles, old_names = set(person.roles), names_of(person)
        person.full_name = full_name
        _describe(person, email, roles, aliases)
        if by and by.pk == person.pk:
            if set(person.roles) - old_roles:
                raise Forbidden("You cannot give yourself a role. Ask another admin.")
            if old_names - names_of(person):
                # Their names are what keeps them from approving their own requests.
                raise Forbidden("You cannot drop your own email address or alias. Ask another admin.")
            if ADMIN not in person.roles:
                raise Forbidden("You cannot give up your own admin role. Ask another admin.")
        _save(person, Event.PERSON_CHANGED, actor)
    return person


def set_person_active(person_id: int, active: bool, *, by: Person | None) -> Person:
    actor = as_admin(by)
    if by and by.pk == person_id:
        raise Forbidden("You cannot disable yourself. Ask another admin.")
    with transaction.atomic():
        person = _lock(person_id)
        if person.is_active != active:
            person.is_active = active
            _save(person, Event.PERSON_ENABLED if active else Event.PERSON_DISABLED, actor)
    return person


def names_of(person: Person) -> frozenset[str]:
    return frozenset(folded(name) for name in (person.username, person.email, *person.aliases))


def _lock(person_id: int) -> Person:
    person = Person.objects.select_for_update(no_key=True).filter(pk=person_id).first()
    if person is None:
        raise NotFound("There is no such person.")
    return person


def _describe(person: Person, email: str, roles: Iterable[str], aliases: Iterable[str]) -> None:
    try:
        validate_email(email)
    except ValidationError:
        raise Refusal(f"{email!r} is not an email address.") from None
    person.email = email
    person.roles = checked_roles(roles)
    person.aliases = sorted({alias.strip() for alias in aliases} - {""})
    if len(email) > 254 or len(person.full_name) > 150:
        raise Refusal("An email address has at most 254 characters, and a full name 150.")
    if AUDITOR in person.roles and len(person.roles) > 1:
        raise Refusal("An auditor reads everything and decides nothing, so can hold no other role.")


def _save(person: Person, event: Event, actor: Actor) -> None:
    names = digest(canonical(sorted(names_of(person))))
    try:
        with transaction.atomic():
            person.save()
            record(event, actor, detail={"person": person.username, "roles": person.roles, "names": names})
    except IntegrityError as error:
        taken = person.email if sql.broken_rule(error) == "one_person_per_email" else person.username
        raise Conflict(f"Somebody already has {taken!r}.") from None
