"""Agents and their keys. `by` is the admin who acts, or None on the command line."""

import secrets
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet

from accounts.models import Agent, Key, Person
from accounts.names import NAME, checked_name, checked_roles
from accounts.people import as_admin
from audit.canonical import digest
from audit.chain import record
from audit.events import Actor, Event
from common import sql
from common.errors import Conflict, Forbidden, NotFound, Refusal

LONGEST_OVERLAP = timedelta(days=30)


def agent_named(name: str) -> Agent:
    agent = Agent.objects.filter(name=name).first() if NAME.fullmatch(name) else None
    if agent is None:
        raise NotFound(f"There is no agent named {name!r}.")
    return agent


def add_agent(name: str, roles: Iterable[str], *, team: str = "", by: Person | None) -> tuple[Agent, str]:
    """Returns the agent and its key, which is stored only as a digest."""
    actor = as_admin(by)
    agent = Agent(name=checked_name(name, "an agent's name"))
    try:
        with transaction.atomic():
            _describe(agent, roles, team, Event.AGENT_ADDED, actor)
            return agent, _issue(Key(agent=agent), actor)
    except IntegrityError:
        raise Conflict(f"There is already an agent named {name!r}.") from None


def change_agent(agent: Agent, roles: Iterable[str], *, team: str, by: Person | None) -> None:
    actor = as_admin(by)
    with transaction.atomic():
        _describe(agent, roles, team, Event.AGENT_CHANGED, actor)


def set_agent_active(agent: Agent, active: bool, *, by: Person | None) -> None:
    actor = as_admin(by)
    with transaction.atomic():
        if Agent.objects.filter(pk=agent.pk).exclude(is_active=active).update(is_active=active):
            record(Event.AGENT_ENABLED if active else Event.AGENT_DISABLED, actor, detail={"agent": agent.name})


def rotate_key(agent: Agent, *, overlap: timedelta, by: Person | None) -> str:
    """Issue a new key. The agent's other keys keep working for `overlap`, so that it can be redeployed."""
    actor = as_admin(by)
    if overlap > LONGEST_OVERLAP:
        raise Refusal(f"Old keys can overlap the new one for at most {LONGEST_OVERLAP.days} days.")
    with transaction.atomic():
        until = sql.now() + overlap
        agent.keys.filter(Q(expires_at=None) | Q(expires_at__gt=until), parent=None).update(expires_at=until)
        return _issue(Key(agent=agent), actor, others_end=until.isoformat())


def keys_of(agent: Agent) -> QuerySet[Key]:
    """Its own keys that still work, newest first."""
    unexpired = Q(expires_at=None) | Q(expires_at__gt=sql.now())
    return agent.keys.filter(unexpired, parent=None, revoked_at=None).order_by("-id")


def key_numbered(agent: Agent, number: int) -> Key:
    key = keys_of(agent).filter(pk=number).first()
    if key is None:
        raise NotFound(f"{agent} has no working key numbered {number}.")
    return key


def revoke_key(key: Key, *, by: Person | None) -> None:
    actor = as_admin(by)
    with transaction.atomic():
        if Key.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=sql.now()):
            record(Event.KEY_REVOKED, actor, detail={"agent": key.agent.name, "key": key.pk})


def open_session(parent: Key, *, lasting: timedelta, **pinned: Any) -> tuple[Key, str]:
    """A short-lived key, pinned to a subject and to whatever else the agent's runtime vouches for."""
    if parent.parent_id:
        raise Forbidden("A session key cannot open another session.")
    key = Key(agent=parent.agent, parent=parent, expires_at=sql.now() + lasting, **pinned)
    with transaction.atomic():
        return key, _issue(key, parent.agent.actor, session_of=parent.pk)


def forget_ended_sessions() -> None:
    Key.objects.filter(parent__isnull=False, expires_at__lt=sql.now()).delete()


def _describe(agent: Agent, roles: Iterable[str], team: str, event: Event, actor: Actor) -> None:
    agent.roles, agent.team = checked_roles(roles), team and checked_name(team, "a team")
    agent.save(update_fields=["roles", "team"] if agent.pk else None)
    record(event, actor, detail={"agent": agent.name, "roles": agent.roles, "team": agent.team})


def _issue(key: Key, actor: Actor, **detail: Any) -> str:
    # 256 random bits cannot be guessed from their digest, so a slow hash would buy nothing.
    secret = ("sks_" if key.parent_id else "ska_") + secrets.token_hex(32)
    key.digest, key.hint = digest(secret), secret[:10]
    key.save()
    record(Event.KEY_ISSUED, actor, detail={"agent": key.agent.name, "key": key.pk, **detail})
    return secret
