"""The built-in `gate` connector: facts about the gate's own records."""

from approvals.proposal import Proposal
from audit.epoch import Epoch
from common.errors import Refusal
from connectors.base import Unavailable
from policy.terms import Call

NAME = "gate"


def validate(operation: str, *, write: bool) -> None:
    raise Refusal(f"The gate has no operation {operation!r}.")


def read(call: Call, proposal: Proposal, epoch: Epoch) -> object:
    raise Unavailable(f"The gate has no operation {call.operation!r}.")
