"""What was said before a request and after it. Callers show it only to those who may see the request."""

from typing import NamedTuple
from uuid import UUID

from approvals.conversations.transcript import RECENT, Transcript, id_of_task
from approvals.core.states import OPEN
from approvals.models import Message, Request, Speaker


class Around(NamedTuple):
    before: list[Message]  # oldest first, as is `after`
    after: list[Message]

    @property
    def from_customer_since(self) -> list[Message]:
        return [message for message in self.after if message.speaker == Speaker.CUSTOMER]

    @property
    def left_out(self) -> int:
        shown = [*self.before, *self.after]
        return shown[-1].position - len(shown) if shown else 0


def conversation_id(request: Request) -> UUID | None:
    if request.task_id:
        return id_of_task(request.agent_id, request.subject, request.task_id)
    return UUID(mark["id"]) if (mark := request.proposal.get("transcript")) else None


def said_before(request: Request) -> int:
    """How many messages came before it. A successor keeps its predecessor's count."""
    return mark["length"] if (mark := request.proposal.get("transcript")) else 0


def customers_texts_before(request: Request) -> list[str]:
    if not (conversation := conversation_id(request)):
        return []
    unread = Transcript(conversation, request.agent_id, request.subject, request.task_id, (), said_before(request))
    return unread.customers_texts()


def messages_around(request: Request, *, most: int | None = RECENT) -> Around:
    """The `most` latest on each side, and all that the customer said after it. `after` ends with the request."""
    if not (conversation := conversation_id(request)):
        return Around([], [])
    messages, length = Message.objects.filter(conversation=conversation).order_by("-position"), said_before(request)
    if request.risk_tier == 0 and not (length or request.approvers):  # It was answered without a look at them.
        return Around(list(messages.filter(at__lte=request.created_at)[:most])[::-1], [])
    before = list(messages.filter(position__lte=length)[:most])[::-1] if length else []
    later = messages.filter(position__gt=length)
    if request.state not in OPEN:  # What came next is other requests' business, which may have other readers.
        later = later.filter(at__lte=request.changed_at)
    after = list(later[:most])
    if len(after) == most:  # An agent's many words must not push the customer's off the page.
        after += later.filter(position__lt=after[-1].position, speaker=Speaker.CUSTOMER)
    return Around(before, after[::-1])
