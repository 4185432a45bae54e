"""A policy that has been read and compiled. Threads share it, and nothing changes it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from common.yaml_file import InvalidFile, Place, parse
from policy.datatypes import OWN_SIGNALS, SUBJECT, staff_among
from policy.files import strict_models
from policy.files.arguments import Arguments, Schema
from policy.files.format.calls import REPLY, CallSpec, Run
from policy.files.format.caps import Cap
from policy.files.format.examples import Canary, PolicyTest
from policy.files.format.rules import Rule
from policy.files.format.settings import Setting
from policy.files.format.tools import ToolDefinition, Undo
from policy.files.format.values import Effect
from policy.language.expressions import Expr
from policy.language.functions import for_cel

SETTING_USE = re.compile(r"(?<![\w.])settings\.(\w+)")


@dataclass(frozen=True)
class Tool:
    name: str
    definition: ToolDefinition  # as written, with the policy's defaults and the shared `let` names that it uses
    arguments: Arguments
    digest: str  # of what it does and of its caps; its description, claims and probation are left out
    shared: frozenset[str]  # the names in its `let` that come from the top of the file
    settings: Mapping[str, Setting]  # those that its expressions read
    wishes: Mapping[str, tuple[str, ...]]  # those that its checks name or its expressions read, with their words

    @property
    def effect(self) -> Effect:
        return self.definition.effect

    @property
    def description(self) -> str | None:
        return self.definition.description

    @property
    def schema(self) -> Schema:
        return self.arguments.schema

    def given(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return strict_models.given(arguments, self.schema)

    @property
    def ttl(self) -> timedelta:
        return self.definition.ttl

    @property
    def cooldown(self) -> timedelta:
        return self.definition.cooldown

    @property
    def repeat_window(self) -> timedelta:
        return self.definition.repeat_window

    @property
    def lease(self) -> timedelta:
        return self.definition.lease

    @property
    def max_pending(self) -> int:
        return self.definition.max_pending

    @property
    def amendable(self) -> tuple[str, ...]:
        return self.definition.amendable

    @property
    def redact(self) -> tuple[str, ...]:
        return self.definition.redact

    @property
    def undo(self) -> Undo | None:
        return self.definition.undo

    @property
    def run_by_agent(self) -> bool:
        return self.definition.run == "agent"

    @property
    def run_call(self) -> Run | None:
        return self.definition.run if isinstance(self.definition.run, Run) else None

    @property
    def connector(self) -> str | None:
        return self.run_call.connector if self.run_call else None

    @property
    def calls(self) -> dict[Place, CallSpec]:
        """Every call that it makes, by where it is written."""
        calls: dict[Place, CallSpec | None] = {("facts", name): fact for name, fact in self.definition.facts.items()}
        calls |= {("run",): self.run_call, ("verify",): self.definition.verify}
        return {place: call for place, call in calls.items() if call}

    @cached_property
    def quiet_signals(self) -> dict[str, float]:
        """Those that the gate sets, as they are when nothing has raised them."""
        return dict.fromkeys((*OWN_SIGNALS, *self.wishes), 0.0)

    @cached_property
    def always_denied(self) -> bool:
        return all(rule.then == "deny" for rule in self.definition.rules)

    def asks_subject(self, approvers: Mapping[str, int]) -> bool:
        return self.definition.confirm is not None and SUBJECT in approvers

    def staff_of(self, rule: Rule) -> dict[str, int]:
        return staff_among(rule.approvers, self.asks_subject(rule.approvers))

    @cached_property
    def can_run_without_staff(self) -> bool:
        return any(rule.then != "deny" and not self.staff_of(rule) for rule in self.definition.rules)

    @cached_property
    def team_ttl(self) -> timedelta:
        """How long a request waits when only a team's limit asks staff. No rule gives them longer."""
        asking = [rule for rule in self.definition.rules if self.staff_of(rule)]
        return max((rule.ttl or self.ttl for rule in asking), default=self.ttl)

    @cached_property
    def probation(self) -> dict[str, int]:
        """The seat that probation adds while it lasts, if the tool has it."""
        role = self.definition.probation_role
        return {role: 1} if role and self.definition.probation and self.effect != "read" else {}

    @cached_property
    def derived(self) -> dict[str, tuple[Expr, ...]]:
        """The names that this tool defines, each with the expressions that it comes from."""
        tool = self.definition
        names = {
            name: tuple(filter(None, [fact.when, fact.each, *(fact.values or {}).values()]))
            for name, fact in tool.facts.items()
        }
        names |= {name: (expr,) for name, expr in tool.let.items()}
        if tool.amount:
            names["amount"] = (tool.amount.minor,) if tool.amount.code else (tool.amount.minor, tool.amount.currency)
        return names

    @cached_property
    def makes_times(self) -> bool:
        """Whether a name that it defines can hold a time or a duration. No JSON does."""
        sources = [expr.source for exprs in self.derived.values() for expr in exprs]
        return any(word in source for source in sources for word in ("now", "timestamp", "duration", *self.settings))

    @cached_property
    def setting_values(self) -> dict[str, Any]:
        """As CEL takes them."""
        values = {name: setting.value for name, setting in self.settings.items()}
        return {name: for_cel(list(value) if isinstance(value, tuple) else value) for name, value in values.items()}

    def spelt_out(self, expr: Expr) -> str:
        """On one line, with each setting's value in the place of its name."""

        def value(use: re.Match[str]) -> str:
            return setting.in_yaml(setting.value) if (setting := self.settings.get(use[1])) else use[0]

        return SETTING_USE.sub(value, " ".join(expr.source.split()))

    def place_in_file(self, place: Place) -> Place:
        is_shared = (place[:1] == ("let",) and place[1] in self.shared) or place[::2] == ("caps", "key")
        return place if is_shared else ("tools", self.name, *place)

    def behind(self, expr: Expr) -> list[Expr]:
        """The expression, and all that it rests on through facts, `let` and `amount`."""
        found, seen = [expr], set[str]()
        for each in found:
            for name in sorted(each.names - seen):
                seen.add(name)
                found += self.derived.get(name, ())
        return found

    def reads(self, expr: Expr | None, name: str) -> bool:
        return expr is not None and any(name in each.names for each in self.behind(expr))

    def uses_reply(self, exprs: Iterable[Expr | None]) -> bool:
        return REPLY not in self.derived and any(expr and REPLY in expr.names for expr in exprs)

    @cached_property
    def is_found_by_reply(self) -> bool:
        """Its read-back cannot be made until the write has been answered."""
        verify = self.definition.verify
        return verify is not None and self.uses_reply((verify.values or {}).values())

    @cached_property
    def signal_rules(self) -> frozenset[int]:
        """The numbers of the rules whose condition rests on `signals`."""
        return frozenset(n for n, rule in enumerate(self.definition.rules, 1) if self.reads(rule.when, "signals"))

    def reveals(self, expr: Expr) -> bool:
        """Whether its value can depend on a `redact` argument."""
        secret = {None, *self.redact}
        return bool(self.redact) and any(each.fields("args") & secret for each in self.behind(expr))


@dataclass(frozen=True, eq=False)
class Policy:
    name: str
    version: int
    timezone: ZoneInfo
    locale: str
    filename: str
    text: str
    agents: dict[str, frozenset[str]]
    settings: Mapping[str, Setting]
    settings_used: frozenset[str]
    let: dict[str, Expr]
    wishes: dict[str, tuple[str, ...]]
    caps: dict[str, Cap]
    tools: dict[str, Tool]
    tests: tuple[PolicyTest, ...]
    canaries: tuple[Canary, ...]  # empty unless they are turned on

    def tools_for(self, roles: Iterable[str]) -> set[str]:
        return {tool for role in roles for tool in self.agents.get(role, ())}

    def invalid(self, faults: Iterable[tuple[Place, str]]) -> InvalidFile:
        """For what is found wrong once it has been read."""
        document = parse(self.text, self.filename)
        return InvalidFile(document.problem(place, message) for place, message in faults)

    def seats(self) -> Iterator[tuple[str, dict[str, int]]]:
        """(tool, approvers) for each different set of staff that it can ask for."""
        for tool in self.tools.values():
            asked = list(filter(None, map(tool.staff_of, tool.definition.rules)))
            if tool.probation and not tool.always_denied:
                asked += [tool.probation, *(tool.probation | approvers for approvers in asked)]
            for approvers in dict.fromkeys(tuple(sorted(approvers.items())) for approvers in asked):
                yield tool.name, dict(approvers)
