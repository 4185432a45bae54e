"""People, agents and keys as of an epoch, from memory."""

from accounts.models import Agent, Key, Person
from audit.canonical import digest
from audit.epoch import Epoch, per_epoch


@per_epoch
def people(epoch: Epoch) -> dict[int, Person]:
    """Everybody by id, disabled or not."""
    return Person.objects.in_bulk()


@per_epoch
def agents(epoch: Epoch) -> dict[int, Agent]:
    """Every agent by id, disabled or not."""
    return Agent.objects.in_bulk()


def holders(epoch: Epoch, role: str) -> list[Person]:
    return [person for person in people(epoch).values() if person.is_active and role in person.roles]


def live_key(epoch: Epoch, secret: str) -> Key | None:
    """The key, with its agent, if it opens the API now."""
    key = _key(epoch, digest(secret))
    if key and key.agent.is_active and _in_force(key, epoch) and (not key.parent or _in_force(key.parent, epoch)):
        return key
    return None


@per_epoch
def _key(epoch: Epoch, key_digest: str) -> Key | None:
    return Key.objects.select_related("agent", "parent").filter(digest=key_digest).first()


def _in_force(key: Key, epoch: Epoch) -> bool:
    return key.revoked_at is None and (key.expires_at is None or epoch.now < key.expires_at)
