"""Evaluates one action's expressions, working out facts, `let` and `amount` when they are first used."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, Self, TypeVar

from cel_expr_python import cel

from common.money import LARGEST, exponents
from common.spelling import bare
from policy.datatypes import Action, Amount, Call, ExpressionError, Facts, Identity, Need, NeedEach, NeedFact
from policy.files.format.calls import ITEM, REPLY, CallSpec, Fact
from policy.files.format.settings import SETTINGS
from policy.files.spec import Policy
from policy.language.cost import is_affordable, weight
from policy.language.expressions import EXPIRY, Expr, Text, environment
from policy.language.failures import failure, failure_in_cel
from policy.language.functions import for_cel, for_locale
from policy.language.values import as_json, as_words

T = TypeVar("T")

LONGEST_KEY = 300  # a target or a cap's counter, which the database indexes
LARGEST_VALUE = 30_000_000  # the weight of one `let`
MOST_ITEMS = 100  # of one fact's `each`
_HEAVY = 20_000
_ERROR = cel.Type.ERROR
_NOW = frozenset({"now"})
_NONE: frozenset[str] = frozenset()


class Missing(ExpressionError):
    """Something must be fetched first. Where nothing more can be, that is a failure like any other."""

    def __init__(self, need: Need) -> None:
        super().__init__(f"The fact {need.name} was not fetched." if isinstance(need, NeedFact | NeedEach) else "")
        self.need = need


class Scope:
    def __init__(self, identity: Identity, action: Action, facts: Facts, policy: Policy, now: datetime) -> None:
        self.identity, self.action, self.facts, self.policy, self.now = identity, action, facts, policy, now
        self.tool = policy.tools[action.tool]
        self.arguments = self.tool.given(action.arguments)
        self.definition = self.tool.definition
        self._values: dict[str, Any] = {
            "args": self.arguments,
            "subject": identity.subject,
            "agent": identity.agent,
            "attributes": dict(identity.attributes),
            "signals": {**self.tool.quiet_signals, **identity.signals},
            "now": now,
            "request": {"id": action.request_id, "idempotency_key": action.idempotency_key},
        }
        if self.tool.settings:
            self._values[SETTINGS] = self.tool.setting_values
        for name, fact in self.definition.facts.items():
            if name in facts.values and not (fact.when or fact.each):
                self._values[name] = facts.values[name]
        self._weight = weight(self._values)
        self._failures: dict[str, ExpressionError] = {}
        self._timestamps, self._durations = _NOW, _NONE
        self._activation: cel.Activation | None = None

    def with_signal(self, name: str) -> "Scope":
        """A new one, since a `let` may have read the signals already."""
        identity = replace(self.identity, signals={**self.identity.signals, name: 1.0})
        return Scope(identity, self.action, self.facts, self.policy, self.now)

    def after_the_call(self, result: Any, expires_at: datetime | None = None) -> Self:
        """Only for a scope that has evaluated nothing yet."""
        self._values |= {"result": result, EXPIRY: expires_at}
        self._weight += weight(result)
        return self

    def answered(self, reply: Any) -> Self:
        """Only for a scope that has evaluated nothing yet."""
        if reply is not None and REPLY not in self.tool.derived:
            self._keep(REPLY, reply)
        return self

    def value(self, expr: Expr) -> Any:
        # Half of all expressions only select a field, which takes a tenth of the time here.
        value: Any = self._values
        for step in expr.path:
            value = value.get(step) if type(value) is dict else None
        if type(value) is str or type(value) is int:
            return value
        # A name that cannot be had is left out, and matters only if CEL gets as far as reading it.
        lacking = []
        for name in expr.names:
            if name not in self._values and not self._derive(name):
                lacking.append(name)
        if len(lacking) == 1 and lacking[0] in expr.needs:  # CEL would take far longer to say the same
            raise self._failures[lacking[0]]
        if self._weight > expr.affordable_below and not is_affordable(expr.tree, self._values):
            raise failure(expr, "on values this large it could take too much memory or time")
        try:
            if self._activation is None:
                env = environment(_NONE, self._timestamps, self._durations)
                self._activation = env.Activation(self._values, for_locale(self.policy.locale, self.policy.timezone))
            result = expr.program.eval(self._activation)
            value = result.plain_value()
            if self._weight > _HEAVY:
                self._activation = None  # it keeps all that its evaluations have made
        except (RuntimeError, ValueError, OverflowError, SystemError) as error:
            raise failure_in_cel(expr, str(error)) from None
        # An error comes back as a value: its message.
        if type(value) is str and result.type() == _ERROR:
            raise self._cause(expr, value, lacking)
        return value

    def holds(self, expr: Expr) -> bool:
        value = self.value(expr)
        if type(value) is not bool:
            raise failure(expr, "it must give true or false")
        return value

    def data(self, expr: Expr) -> Any:
        value = self.value(expr)
        try:
            return as_json(value)
        except ExpressionError as error:
            raise failure(expr, str(error).replace("It gave", "it gave").rstrip(".")) from None

    def words(self, part: str | Expr) -> str:
        return part if isinstance(part, str) else as_words(self.value(part), self.policy)

    def text(self, text: Text) -> str:
        return "".join([self.words(part) for part in text.parts])

    def fill(self, values: dict[str, Expr] | None, default: dict[str, Any]) -> dict[str, Any]:
        return dict(default) if values is None else {name: self.data(expr) for name, expr in values.items()}

    def call(self, spec: CallSpec, default: dict[str, Any] | None = None) -> Call:
        return Call(spec.connector, spec.operation, self.fill(spec.values, default or {}))

    def calls_for_each(self, fact: Fact, items: list[Any]) -> tuple[Call, ...]:
        return tuple(self.for_each(items, lambda: self.call(fact)))

    def for_each(self, items: list[Any], work: Callable[[], T]) -> list[T]:
        """While `work` runs, expressions see one of the items as `item`."""
        # A column can be the first to use a fact that has `each`, so there may be an `item` already.
        results, outer = [], [self._values[ITEM]] if ITEM in self._values else []
        try:
            for item in items:
                self._forget(ITEM)
                self._keep(ITEM, item)
                results.append(work())
        finally:
            self._forget(ITEM)
            for item in outer:
                self._keep(ITEM, item)
        return results

    def is_wanted(self, fact: Fact) -> bool:
        return fact.when is None or self.holds(fact.when)

    def require(self, name: str) -> Any:
        if name not in self._values and not self._derive(name):
            raise self._failures[name]
        return self._values[name]

    def amount(self) -> Amount | None:
        if "amount" in self._values:
            return Amount(**self._values["amount"])
        if not (spec := self.definition.amount):
            return None
        minor, currency = self.value(spec.minor), spec.code or self.value(spec.currency)
        if type(minor) is not int or not 0 <= minor <= LARGEST:
            raise failure(spec.minor, "an amount must be a whole number of minor units, zero or more")
        if type(currency) is not str or currency not in exponents():
            raise failure(spec.currency, "it must give an ISO 4217 currency code")
        return Amount(minor, currency)

    def target(self) -> str | None:
        if not (target := self.definition.target):
            return None
        values = [part if isinstance(part, str) else self.value(part) for part in target.parts]
        if None in values:
            raise ExpressionError(f"The target `{target.source}` names something that is null.")
        text = "".join([as_words(value, self.policy) for value in values])
        if len(text) > LONGEST_KEY and len(spelling := bare(text)) <= LONGEST_KEY // 2:
            return spelling  # A digest of all that padding would make it a target of its own.
        return short_key(text)

    def _derive(self, name: str) -> bool:
        if name in self._failures:
            return False
        try:
            if name in self.definition.let:
                self._keep(name, self.value(self.definition.let[name]))
            elif name in self.definition.facts:
                self._keep(name, self._fact(name, self.definition.facts[name]))
            elif name == "amount" and (amount := self.amount()):
                self._keep(name, {"minor": amount.minor, "currency": amount.currency})
            else:
                raise ExpressionError(f"{name} has no value here.")
        except ExpressionError as error:
            self._failures[name] = error
        return name in self._values

    def _fact(self, name: str, fact: Fact) -> Any:
        """`when` and `each` are heeded even if a value is at hand, so that a test sees what the live gate would."""
        if not self.is_wanted(fact):
            return None
        if not fact.each:
            if name not in self.facts.values:
                raise Missing(NeedFact(name, self.call(fact)))
            return self.facts.values[name]
        items, replies = self.value(fact.each), self.facts.values.get(name)
        if type(items) is not list:
            raise failure(fact.each, "`each` must give a list")
        if len(items) > MOST_ITEMS:
            raise failure(fact.each, f"`each` takes {MOST_ITEMS} items at most")
        if items and not (type(replies) is list and len(replies) == len(items)):
            raise Missing(NeedEach(name, self.calls_for_each(fact, items)))
        return replies if items else []

    def _keep(self, name: str, value: Any) -> None:
        if isinstance(value, datetime):
            self._timestamps |= {name}
        elif isinstance(value, timedelta):
            self._durations |= {name}
        elif isinstance(value, str | list | dict):
            if (added := weight(value)) > LARGEST_VALUE:
                raise ExpressionError(f"{name} is larger than {LARGEST_VALUE:,} bytes, or too deeply nested.")
            self._weight += added
            value = for_cel(value) if self.tool.makes_times else value
        self._values[name] = value
        self._activation = None  # it holds a copy of the variables

    def _forget(self, name: str) -> None:
        self._values.pop(name, None)
        self._timestamps, self._durations = self._timestamps - {name}, self._durations - {name}

    def _cause(self, expr: Expr, message: str, lacking: list[str]) -> ExpressionError:
        lacking.sort(key=lambda name: (f'"{name}"' not in message, name))
        # `failure && fact` is false if the fact is, so nothing has failed until every fact is in.
        for name in lacking:
            if isinstance(self._failures[name], Missing):
                return self._failures[name]
        if lacking and f'"{lacking[0]}"' in message:
            return self._failures[lacking[0]]
        return failure_in_cel(expr, message)


def short_key(text: str) -> str:
    if len(text) <= LONGEST_KEY:
        return text
    return f"{text[: LONGEST_KEY - 65]}…{hashlib.sha256(text.encode()).hexdigest()}"
