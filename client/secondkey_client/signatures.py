"""Between a Python function's call and the JSON arguments that the gate and the reviewer see."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Collection
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from secondkey_client.errors import NothingHappened
from secondkey_client.records import Arguments


class Signature:
    def __init__(self, function: Callable[..., Any], local: Collection[str]) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("A generator cannot be guarded: it would run after its outcome had been reported.")
        self.function, self.signature = function, inspect.signature(function)
        parameters = self.signature.parameters
        if unknown := set(local) - set(parameters):
            raise TypeError(f"`local` names {', '.join(sorted(unknown))}, which the function does not take.")
        self.local = {*local, *({"self", "cls"} & set(list(parameters)[:1]))}
        self.rest = next((name for name, each in parameters.items() if each.kind is each.VAR_KEYWORD), None)

    def bind(self, args: Any, kwargs: Any) -> tuple[Arguments, Callable[[Arguments], Any]]:
        """The arguments to propose, and a way to call the function with those that were approved."""
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()  # a default is part of what runs, so it is part of what is approved
        named = {name: value for name, value in bound.arguments.items() if name not in self.local}
        rest = named.pop(self.rest, {}) if self.rest else {}
        unset = {name for name, value in named.items() if value is None is self.signature.parameters[name].default}
        given = {name: value for name, value in (named | rest).items() if name not in unset}

        def call(approved: Arguments) -> Any:
            try:
                values = _restored(approved, given)
                bound.arguments.update({name: values.pop(name, None) for name in named})
                if values and not self.rest:
                    raise TypeError(f"It has no parameter {', '.join(values)}.")
            except Exception as error:
                raise NothingHappened(f"The function cannot take the approved arguments. {error}") from error
            if self.rest and self.rest not in self.local:
                bound.arguments[self.rest] = values
            return self.function(*bound.args, **bound.kwargs)

        return _written(given), call


def _written(value: Any) -> Any:
    match value:
        case Enum():
            return _written(value.value)
        case None | str() | int() | float():
            return value
        case Decimal() | UUID():
            return str(value)
        case date():
            return value.isoformat()
        case list() | tuple():
            return [_written(item) for item in value]
        case dict() if all(isinstance(name, str) for name in value):
            return {name: _written(item) for name, item in value.items()}
        case _ if hasattr(value, "model_dump"):
            return value.model_dump(mode="json", by_alias=True, round_trip=True)
        case _ if dataclasses.is_dataclass(value):
            return _written(_fields(value))
    raise TypeError(f"A {type(value).__name__} cannot be shown to a reviewer. Pass JSON, or name it in `local`.")


def _restored(stored: Any, given: Any) -> Any:
    """The stored value, in the type that the caller used."""
    match given, stored:
        case _, None:
            return None
        case Enum(), _:
            return type(given)(stored)
        case (Decimal() | UUID(), str()) | (float(), int()):  # canonical JSON writes 2.0 as 2
            return type(given)(stored)
        case date(), str():
            return type(given).fromisoformat(stored)
        case list() | tuple(), list():
            items = [_restored(item, given[min(n, len(given) - 1)] if given else None) for n, item in enumerate(stored)]
            return items if isinstance(given, list) else getattr(given, "_make", tuple)(items)
        case dict(), dict():
            return {name: _restored(item, given.get(name)) for name, item in stored.items()}
        case _ if hasattr(given, "model_dump"):
            return type(given).model_validate_json(json.dumps(stored))
        case _ if dataclasses.is_dataclass(given) and not isinstance(given, type):
            return type(given)(**_restored(stored, _fields(given)))
    return stored


def _fields(instance: Any) -> Arguments:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance) if field.init}
