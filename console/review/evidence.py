"""What a request says of itself, arranged for reading. Whatever will run comes from the text that its hash covers."""

import json
import re
from typing import Any, NamedTuple

from django.utils.functional import cached_property

from approvals.conversations.reading import Around, customers_texts_before, messages_around
from approvals.conversations.wishes import voiced
from approvals.core.records import Reservation
from approvals.core.states import NOT_STARTED
from approvals.core.store import tool_of
from approvals.models import Request
from console.review.amending import money_arguments
from console.review.changes import Difference, between_documents, findings_of
from console.review.excerpt import Passage, excerpt
from console.review.rows import money_in_policy
from policy.datatypes import Row
from policy.decision import injection
from policy.display import ENGLISH, LOOKING_BACK, as_text, changes

FITS_A_BUTTON = 50
LONG = 400  # characters, from which a value's length is worth saying
LONG_BESIDE_ROWS = 2000
# "Approve $5.00 send" is no English.
_VERBS = {"add", "apply", "book", "buy", "cancel", "create", "give", "issue", "make", "modify", "pay", "send", "set"}


class Finding(NamedTuple):
    shown: str | list[Row]
    source: str
    at: str
    bound: bool


class Argument(NamedTuple):
    name: str
    value: Any
    money: str

    @property
    def is_text(self) -> bool:
        return isinstance(self.value, str) and self.value != ""

    @property
    def size(self) -> str:
        text = self.value if isinstance(self.value, str) else json.dumps(self.value, ensure_ascii=False)
        lines = text.count("\n") + 1
        if len(text) < LONG and lines < 10:
            return ""
        return f"{len(text):,} characters" + (f" on {lines:,} lines" if lines > 1 else "")


class CapShare(NamedTuple):
    name: str
    used: int  # with this action
    limit: int
    in_words: str


class Evidence:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.shown = request.action.get("evidence")
        self.summary = self.shown["summary"] if self.shown else request.summary
        self.rows = changes(self.shown)
        self.words = ENGLISH if request.state in NOT_STARTED else LOOKING_BACK
        self.amount = self._money(request.amount_minor, request.currency)
        checks = request.assessment.get("checks", [])
        self.passed = [check for check in checks if check["passed"]]
        self.failed = [check for check in checks if not check["passed"] and check["blocking"]]
        self.flags = [check for check in checks if not check["passed"] and not check["blocking"]]
        signals = request.proposal.get("signals", {})
        # As pairs: in a template, a key named "items" would hide the method.
        self.signals = [(name, score) for name, score in signals.items() if score or name != "injection"]
        self.disagreements = list(request.proposal.get("disagreements", {}).values())
        self.attributes = list(request.proposal.get("attributes", {}).items())

    @property
    def approve_label(self) -> str:
        """Such as "Approve ₹2,000.00 refund": the tool's own word for it, where the summary or its name gives one."""
        name = re.sub(r"[_-]+|(?<=[a-z])(?=[A-Z])", " ", self.request.tool.rpartition(".")[2]).lower().split(" ")
        if not (self.amount and self.request.amount_minor):
            return f"Approve: {self.summary if len(self.summary) <= FITS_A_BUTTON else ' '.join(name)}"
        opening = self.request.summary.partition(" ")[0].lower()
        noun = name[0] if len(name) == 1 else opening if opening in name and opening not in _VERBS else ""
        return f"Approve {self.amount} {noun}".strip()

    @property
    def has_own_consequences(self) -> bool:
        """The policy says what approving or rejecting does. The gate's own words are the same for every request."""
        tool = tool_of(self.request).definition
        return bool(tool.if_approved or tool.if_rejected)

    @cached_property
    def lead(self) -> str:
        """The part that best says what changes, and so comes first."""
        if self.rows or self.diff is not None:
            return "rows" if self.rows else "diff"
        is_worded = self.shown and self.request.approvers and tool_of(self.request).definition.if_approved
        return "consequences" if is_worded else "arguments"

    @cached_property
    def conversation(self) -> Around:
        return messages_around(self.request)

    @property
    def heard(self) -> int:
        """Goes with a decision, to say which of the customer's later messages its page showed."""
        return since[-1].position if (since := self.conversation.from_customer_since) else 0

    @cached_property
    def injection(self) -> float | None:
        since = injection.injection_score(message.text for message in self.conversation.after)
        score = max(since, self.request.proposal.get("signals", {}).get("injection", 0))
        return score if score >= injection.HIGH else None

    @cached_property
    def flags_with_words(self) -> list[tuple[dict[str, Any], str | None]]:
        """Each with the sentence in which the customer asked for what it checks, if they did."""
        if not (self.flags and self.request.proposal.get("wishes")):
            return [(flag, None) for flag in self.flags]
        tool = tool_of(self.request)
        sentences = voiced(tool.wishes, customers_texts_before(self.request))
        by_check = {check.name: sentences.get(check.wish) for check in tool.definition.checks if check.wish}
        return [(flag, by_check.get(flag["name"])) for flag in self.flags]

    @cached_property
    def excerpt(self) -> list[Passage]:
        notices = len(self.disagreements) + len(self.flags) + len(self.long_arguments) + bool(self.injection)
        notices += sum(bool(sentence) for _, sentence in self.flags_with_words)
        notices += 2 * len(self.conversation.from_customer_since)
        return excerpt(self.conversation.before, f"{self.summary} {as_text(self.rows)}", notices)

    @property
    def has_conditions(self) -> bool:
        return any(passage.has_conditions for passage in self.excerpt)

    @cached_property
    def findings(self) -> list[Finding]:
        bound = self.shown["bound"] if self.shown else {}
        sources = self.request.assessment.get("sources", {})
        return [
            Finding(
                bound[fact]["finding"] if fact in bound else text,
                sources[fact]["call"] if fact in sources else fact,
                sources[fact]["at"] if fact in sources else "",
                fact in bound or not self.shown,
            )
            for fact, text in findings_of(self.request).items()
        ]

    @cached_property
    def diff(self) -> list[Difference] | None:
        diff = self.shown["diff"] if self.shown else None
        return between_documents(diff["before"], diff["after"]) if isinstance(diff, dict) else None

    @cached_property
    def arguments(self) -> list[Argument]:
        money = money_arguments(self.request)
        return [
            Argument(name, value, self._money(value, self.request.currency) if value and name in money else "")
            for name, value in self.request.action.get("arguments", {}).items()
        ]

    @property
    def long_arguments(self) -> list[Argument]:
        """A list or a record of ordinary size needs no warning where the policy lays the change out."""
        least = LONG_BESIDE_ROWS if self.rows else 0
        return [each for each in self.arguments if each.size and (each.is_text or len(json.dumps(each.value)) >= least)]

    @property
    def sent(self) -> list[Argument]:
        run = self.request.action.get("run")
        return [Argument(name, value, "") for name, value in run["values"].items()] if run else []

    @property
    def sends_more(self) -> bool:
        """The call holds something other than arguments under their own names."""
        given = self.request.action["arguments"]
        return any(name not in given or json.dumps(given[name]) != json.dumps(value) for name, value, _ in self.sent)

    @property
    def caps(self) -> list[CapShare]:
        return [self._share(cap) for cap in self.request.assessment.get("caps", [])]

    def _share(self, cap: Reservation) -> CapShare:
        used = self.request.assessment["caps_used"].get(cap["cap"], 0) + cap["units"]
        said = [self._money(units, cap["currency"]) or f"{units:,}" for units in (used, cap["limit"])]
        return CapShare(cap["cap"], used, cap["limit"], f"{' of '.join(said)} {cap.get('window', '')}".strip())

    def _money(self, minor: int | None, currency: str | None) -> str:
        return money_in_policy(minor, currency, self.request.policy_version_id)
