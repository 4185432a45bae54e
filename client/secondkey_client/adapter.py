"""What the framework adapters share: which tools are guarded, and what a model is told when there is no result."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TypedDict, TypeVar, Unpack

from secondkey_client.errors import BadArguments, Denied, NothingHappened, TooManyTries, Unconfirmed
from secondkey_client.gate import Gate
from secondkey_client.task import current_task, step
from secondkey_client.transport import Steps

T = TypeVar("T")
MALFORMED_TRIES = 3


class Options(TypedDict, total=False):
    names: Mapping[str, str]  # the policy's name for a tool, where the framework's differs
    unguarded: Collection[str]  # tools that never go to the gate
    wait: float  # seconds to wait for a person before pausing


@dataclass(frozen=True)
class Refused:
    """An observation for the model."""

    text: str


class Adapter:
    def __init__(self, gate: Gate, **options: Unpack[Options]) -> None:
        self.transport = gate.transport
        self.wait = options.get("wait", 0)
        self._names, self._unguarded = options.get("names", {}), options.get("unguarded", ())
        if isinstance(self._unguarded, str):  # `in` would match parts of it
            raise TypeError("`unguarded` is a list of tool names.")

    def guards(self, name: str) -> bool:
        return name not in self._unguarded

    def policy_name(self, name: str) -> str:
        return self._names.get(name, name)

    def observe(self, name: str, place: str, steps: Steps[T]) -> Steps[T | Refused]:
        """`place` is the same whenever the framework resumes or replays this call. `Pending` passes through."""
        tries = current_task().malformed
        try:
            with step(place):
                result = yield from steps
        except (Denied, Unconfirmed, BadArguments) as error:
            malformed = isinstance(error, BadArguments) or error.request.code == "SCHEMA_INVALID"
            tries[name] = tries.get(name, 0) + 1 if malformed else 0
            if tries[name] > MALFORMED_TRIES:
                raise TooManyTries(f"{name} got malformed arguments {tries[name]} times in a row. {error}") from error
            return Refused(str(error))
        tries[name] = 0
        return result


def validated(validate: Callable[[], T]) -> T:
    """The tool's own validation, so that nobody approves arguments that it would then refuse."""
    try:
        return validate()
    except ValueError as error:
        raise BadArguments(
            f"SCHEMA_INVALID: The arguments do not fit this tool, so nothing was done. {error}"
        ) from None


def approved_again(validate: Callable[[], T]) -> T:
    """The same for the approved arguments, which a reviewer may have changed."""
    try:
        return validate()
    except ValueError as error:
        raise NothingHappened(f"The tool cannot take the approved arguments. {error}") from error
