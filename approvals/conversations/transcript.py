"""Storing a task's messages, each of them once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self
from uuid import UUID

import orjson

from approvals.conversations.overlap import already_stored
from approvals.core.transition import Change, retried
from approvals.models import Speaker
from common import sql
from common.spelling import short_digest

MOST_MESSAGES = 1000  # in one call
LONGEST_MESSAGE = 20_000
RECENT = 200  # how many messages before a request are read, for its signals and its page


class Said(NamedTuple):
    speaker: str  # a `Speaker`
    text: str


def latest_messages(conversation: str, count: str, up_to: str = "position") -> str:
    """An SQL expression for `Transcript.holding`, which can ride on a statement that is being sent anyway."""
    return f"""(
        SELECT json_agg(json_build_array(position, speaker, text) ORDER BY position)::text FROM (
            SELECT position, speaker, text FROM approvals_message
            WHERE conversation_id = {conversation} AND position <= {up_to} ORDER BY position DESC LIMIT {count}
        ) AS latest)"""


_LATEST = f"SELECT {latest_messages('$1', '$2', 'coalesce($3::int, position)')}"
_CUSTOMERS = """
SELECT text FROM approvals_message WHERE conversation_id = $1 AND position <= $2 AND speaker = 'customer'
ORDER BY position DESC LIMIT $3
"""


@dataclass(frozen=True)
class Transcript:
    """The end of one conversation, with any messages that are about to be added to it."""

    id: UUID
    agent_id: int
    subject: str
    task_id: str | None
    stored: Sequence[Said] = ()
    stored_length: int = 0
    new: Sequence[Said] = ()

    @classmethod
    def of_task(cls, agent_id: int, subject: str, task_id: str) -> Self:
        return cls(id_of_task(agent_id, subject, task_id), agent_id, subject, task_id)

    @property
    def length(self) -> int:
        return self.stored_length + len(self.new)

    @property
    def recent(self) -> list[Said]:
        return [*self.stored, *self.new][-RECENT:]

    def customers_texts(self) -> list[str]:
        """Their latest, which an agent's many words must not push out of sight."""
        texts = [said.text for said in (*self.stored, *self.new) if said.speaker == Speaker.CUSTOMER]
        if len(texts) < RECENT and (unread := self.stored_length - len(self.stored)):
            texts[:0] = [text for (text,) in reversed(sql.rows(_CUSTOMERS, self.id, unread, RECENT - len(texts)))]
        return texts[-RECENT:]

    def holding(self, latest: str | None) -> Self:
        rows = orjson.loads(latest or "[]")
        return replace(self, stored=[Said(*row[1:]) for row in rows], stored_length=rows[-1][0] if rows else 0)

    def read(self, count: int = RECENT, *, up_to: int | None = None) -> Self:
        return self.holding(sql.value(_LATEST, self.id, count, up_to))

    def continued_by(self, window: Sequence[Said]) -> Self:
        window = [said for said in window if said.text.strip()]
        now = self.read(RECENT + len(window)) if self.task_id else self
        return replace(now, new=window[already_stored(now.stored, window) :])

    def store_with(self, change: Change) -> Change:
        """The change is stale if other messages have taken these ones' places."""
        if not self.length:
            return change
        conversation = {"id": self.id, "agent_id": self.agent_id, "subject": self.subject, "task_id": self.task_id}
        messages = [{"position": n, **said._asdict()} for n, said in enumerate(self.new, self.stored_length + 1)]
        return change.include(said={"conversation": conversation, "after": self.stored_length, "messages": messages})


def id_of_task(agent_id: int, subject: str, task_id: str) -> UUID:
    return short_digest(f"{agent_id}\0{subject}\0{task_id}")


@retried
def add_messages(agent_id: int, subject: str, task_id: str, messages: Sequence[Said]) -> int:
    """Returns how many were new. One that comes alone always is, since nobody resends it as a window."""
    transcript = Transcript.of_task(agent_id, subject, task_id).continued_by(messages)
    if len(messages) == 1 and messages[0].text.strip():
        transcript = replace(transcript, new=messages)
    if transcript.new:
        transcript.store_with(Change()).commit()
    return len(transcript.new)
