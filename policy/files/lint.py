"""What is wrong between the parts of a well-formed policy: undefined names, circles, rules that cannot be reached."""

import re
from collections.abc import Iterable, Iterator
from datetime import timedelta
from graphlib import CycleError, TopologicalSorter
from typing import Any

from cel_expr_python import cel
from pydantic import BaseModel

from common.money import exponents
from common.yaml_file import Place, did_you_mean
from policy.datatypes import LONGEST_COVERED_WAIT, OWN_SIGNALS, SUBJECT, Code
from policy.files.arguments import slow_patterns
from policy.files.format.calls import ITEM, REPLY
from policy.files.format.examples import Example, PolicyTest
from policy.files.format.file import PolicyFile
from policy.files.format.rules import FOR_STAFF, Rule
from policy.files.format.settings import SETTINGS
from policy.files.format.tools import ToolDefinition
from policy.files.spec import Policy, Tool
from policy.language.expressions import Expr, Text

Faults = Iterator[tuple[Place, str]]

LONGEST_CHAIN = 40  # of names that rest on one another
BUILT_IN = frozenset({"args", "subject", "agent", "attributes", "now", "request", "signals", "result", "amount"})
_CEL_WORDS = frozenset(
    {"true", "false", "null", "in", "math", "strings", "int", "uint", "double", "bool", "string", "bytes"}
    | {"list", "map", "type", "null_type", "dyn"}
)
_CONDITIONS = {"must", "when", "succeeded", "pending", "failed", "accepted"}


def faults(policy: Policy, file: PolicyFile) -> Faults:
    for role, names in file.agents.items():
        for index, name in enumerate(names):
            if name != "*":
                yield from _unknown(("agents", role, index), "tool", [name], file.tools)
    yield from _taken(("let",), file.let)
    for name in file.wishes.keys() & set(OWN_SIGNALS):
        yield ("wishes", name), f"The gate has a signal of its own called {name!r}. Choose another name."
    for tool in policy.tools.values():
        for found in (
            _structure(tool),
            _references(tool, policy),
            _calls(tool),
            _rules(tool),
            _customer(tool),
            _names(tool, policy),
        ):
            for place, message in found:
                written = tool.place_in_file(place)
                yield written, message if written[0] == "tools" else f"Where {tool.name} uses it: {message}"
    for index, test in enumerate(file.tests):
        yield from _example(("tests", index), test, file)
    for index, canary in enumerate(file.canaries.cases):
        yield from _example(("canaries", "cases", index), canary, file)
        if canary.name in [other.name for other in file.canaries.cases[:index]]:
            yield ("canaries", "cases", index, "name"), "Another canary has this name."


def expressions(part: Any, place: Place = ()) -> Iterator[tuple[Place, Expr]]:
    if isinstance(part, Expr):
        yield place, part
    elif isinstance(part, Text):
        yield from ((place, hole) for hole in part.holes)
    elif isinstance(part, BaseModel):
        for name, field in type(part).model_fields.items():
            yield from expressions(getattr(part, name), (*place, field.alias or name))
    elif isinstance(part, dict | tuple):
        for step, item in part.items() if isinstance(part, dict) else enumerate(part):
            yield from expressions(item, (*place, step))


def settings_read(tool: ToolDefinition, *parts: Any) -> set[str]:
    """By these parts of the tool. Its own fact or `let` of that name comes first."""
    if SETTINGS in tool.facts or SETTINGS in tool.let:
        return set()
    return {name for _, expr in expressions(parts) for name in expr.fields(SETTINGS) if name}


def _unknown(place: Place, what: str, names: Iterable[str], known: Iterable[str] | None) -> Faults:
    if known is not None:
        for name in names:
            if name not in known:
                there = ", ".join(sorted(known)[:12])
                hint = did_you_mean(name, known) or (f" There is: {there}." if there else "")
                yield place, f"There is no {what} {name!r}.{hint}"


def _structure(tool: Tool) -> Faults:
    written = tool.definition
    if tool.effect == "read":
        if not (written.returns or tool.run_by_agent or tool.always_denied):
            yield (), "A read that the gate answers needs `returns`. If the agent runs it, add `run: agent`."
        if tool.run_call and (tool.run_call.accepted or tool.run_call.refusal):
            yield ("run",), "`accepted` and `refusal` are for writes. Test what a read gives with a fact and a check."
        for key in ("verify", "undo"):
            if getattr(written, key):
                yield (key,), f"A read changes nothing, so it has no `{key}`. Is its `effect` right?"
    else:
        if not (written.run or tool.always_denied):
            yield (), "A write needs `run`: either `agent` or a connector's call."
        if written.facts and not written.target:
            yield (), 'A write that has facts needs a `target`, such as "order:{{ args.order_id }}".'
        if written.probation and not written.probation_role:
            yield ("probation",), "Say who approves during probation, such as `probation_role: support_lead`."
    for place in slow_patterns(tool.schema):
        advice = "Use several patterns under `allOf`, and `not: {pattern: ...}` for what must not be there."
        yield ("arguments", *place), f"A lookaround or backreference can take minutes on a long argument. {advice}"
    if written.target and not written.target.parts:
        yield ("target",), "A target cannot be empty."
    if REPLY in tool.derived and tool.run_call and (tool.run_call.accepted or tool.run_call.refusal):
        yield (
            ("run",),
            "`accepted` and `refusal` call the write's answer `reply`, so rename the fact or `let` of that name.",
        )
    yield from _taken(("facts",), written.facts)
    yield from _taken(("let",), written.let.keys() - tool.shared)
    for name in written.let.keys() & written.facts.keys():
        yield ("let", name), f"{name!r} is also a fact. Choose another name."
    for name, fact in written.facts.items():
        if fact.each and ITEM in tool.derived:
            yield ("facts", name, "each"), "`each` calls its items `item`, so rename the fact or `let` of that name."
        elif fact.each and not any(ITEM in expr.names for expr in (fact.values or {}).values()):
            yield ("facts", name, "each"), "Every call would be the same. Use `item` under `with`."


def _taken(place: Place, names: Iterable[str]) -> Faults:
    for name in names:
        if name in BUILT_IN or name in _CEL_WORDS:
            yield (*place, name), f"Expressions already use the name {name!r}. Choose another."


def _references(tool: Tool, policy: Policy) -> Faults:
    written = tool.definition
    for key in ("amendable", "redact", "offer"):
        yield from _unknown((key,), "argument", getattr(written, key), tool.arguments.names)
    for index, check in enumerate(written.checks):
        yield from _unknown(("checks", index, "wish"), "wish", filter(None, [check.wish]), policy.wishes)
        if check.wish and [other.name for other in written.checks].count(check.name) > 1:
            yield ("checks", index, "name"), "Another check has this name. One with a `wish` needs a name of its own."
    capped: list[tuple[Place, tuple[str, ...]]] = [(("caps",), written.caps)]
    capped += [(("rules", index, "within"), rule.within) for index, rule in enumerate(written.rules)]
    for place, names in capped:
        yield from _unknown(place, "cap", names, policy.caps)
        for name in policy.caps.keys() & names:
            if policy.caps[name].amounts is not None and not written.amount:
                yield place, f"The cap {name} counts money, so the tool needs an `amount`."
            if policy.caps[name].per == "target" and not written.target:
                yield place, f"The cap {name} is per target, so the tool needs a `target`."
    if undo := written.undo:
        yield from _unknown(("undo", "tool"), "tool", [undo.tool], policy.tools)
        if (other := policy.tools.get(undo.tool)) and undo.values is not None:
            yield from _unknown(
                ("undo", "with"), f"argument of {other.name} called", undo.values, other.arguments.names
            )
            for name in set(other.schema.get("required", ())) - undo.values.keys():
                yield ("undo", "with"), f"{other.name} requires {name!r}."


def _calls(tool: Tool) -> Faults:
    for place, call in tool.calls.items():
        wanted = re.findall(r"\{(\w+)\}", call.operation)
        if call.values is None and place == ("run",):
            yield from _unknown((*place, "call"), "argument", wanted, tool.arguments.names)
        else:
            yield from _unknown((*place, "call"), "value under `with` called", wanted, call.values or {})


def _rules(tool: Tool) -> Faults:
    rules = tool.definition.rules
    for index, rule in enumerate(rules):
        if index and rules[index - 1].catches_all:
            yield ("rules", index), f"This is never reached: rule {index} matches everything. Move it above that rule."
        yield from ((("rules", index, key), fault) for key, fault in _times(rule, rule.ttl or tool.ttl))
        if rule.bulk and index + 1 in tool.signal_rules:
            yield ("rules", index, "bulk"), "Text can move a signal, so this would let text put a request in a batch."
        elif rule.bulk and not tool.staff_of(rule):
            yield ("rules", index, "bulk"), "This is for staff, and the rule asks only the customer."


def _times(rule: Rule, ttl: timedelta) -> Iterator[tuple[str, str]]:
    deadline, chain = "covered_ttl" if rule.covered_ttl else "ttl", rule.escalate_to
    if rule.covered_ttl and rule.covered_ttl >= ttl:
        yield "covered_ttl", "`ttl` is its upper limit, whoever is on duty. Give the rule a longer one, such as 3d."
    if rule.covered_ttl and ttl > LONGEST_COVERED_WAIT:
        yield "covered_ttl", f"With this, `ttl` can be at most {LONGEST_COVERED_WAIT.days}d."
    for key in ("remind_after", "escalate_after"):
        if (after := getattr(rule, key)) and after >= (rule.covered_ttl or ttl):
            yield key, f"The request has expired by then. Make this shorter than its `{deadline}`."
    if rule.escalate_after and rule.escalate_after < (rule.covered_ttl or ttl) <= rule.escalate_after * len(chain):
        yield "escalate_after", f"Each role waits this long, so it expires before {chain[-1]} joins. Make this shorter."
    if len(set(chain)) < len(chain):
        yield "escalate_to", "Name each role once."


def _customer(tool: Tool) -> Faults:
    written = tool.definition
    for_staff = "In a tool that has `confirm`, `subject` is the customer. Name a role on staff here."
    if written.confirm and not written.confirm.parts:
        yield ("confirm",), "Say what the customer is asked to confirm."
    for key in ("probation_role", "follow_up"):
        if written.confirm and getattr(written, key) == SUBJECT:
            yield (key,), for_staff
    for index, rule in enumerate(written.rules):
        place, given = ("rules", index), rule.model_fields_set
        if not written.confirm:
            if rule.then == "ask" and given & {"tell", "sample"}:
                yield (*place, "approvers"), "To ask the customer, the tool needs `confirm`: the text that they see."
            continue
        named = {"tell": [rule.tell], "follow_up": [rule.follow_up], "escalate_to": rule.escalate_to}
        yield from (((*place, key), for_staff) for key, roles in named.items() if SUBJECT in roles)
        if rule.approvers.get(SUBJECT, 1) != 1:
            yield (*place, "approvers"), "There is one customer. Write `subject: 1`."
        if rule.approvers.keys() == {SUBJECT}:
            for key in sorted(given & FOR_STAFF):
                yield (
                    (*place, key),
                    "This is for staff, and the rule asks only the customer. Nobody stands in for them.",
                )


def _names(tool: Tool, policy: Policy) -> Faults:
    yield from _circles(tool)
    amount = tool.definition.amount
    caps = {name: cap for name, cap in policy.caps.items() if name in tool.definition.all_caps}
    for place, expr in (*expressions(tool.definition), *expressions(caps, ("caps",))):
        if place == ("amount", "currency") and amount and amount.code:
            continue
        for name in expr.names - tool.derived.keys() - (BUILT_IN - {"amount"}):
            if name == SETTINGS and policy.settings:
                yield from _unknown(place, "setting", filter(None, expr.fields(name)), policy.settings)
                if None in expr.fields(name):
                    yield place, "Read each setting by its name, as settings.NAME."
            elif not ((name == ITEM and _sees_item(place, tool)) or (name == REPLY and _sees_reply(place, tool))):
                yield place, _undefined(name, expr, place, tool)
        fields = {"args": tool.arguments.names, "amount": {"minor", "currency"}, "request": {"id", "idempotency_key"}}
        if place[0] == "messages":
            fields["request"] = {"id", "idempotency_key", "expires_at"}
        for name, known in fields.items():
            yield from _unknown(place, f"field of {name} called", filter(None, expr.fields(name)), known)
        if "result" in expr.names and not _sees_result(place, tool):
            hint = " The write's answer is `reply`." if _sees_reply(place, tool) else ""
            yield place, f"Nothing has been read at this point, so `result` cannot be used here.{hint}"
        if not _sees_signals(place, tool) and tool.reads(expr, "signals"):
            yield place, "`signals` may only tighten: use it in checks, and in rules that ask or deny."
        if _is_condition(place) and not expr.may_give(cel.Type.BOOL):
            yield place, "This must give true or false."
        if ITEM in expr.names and ITEM in tool.derived and _is_a_column(place):
            yield place, "`columns` calls its items `item`, so rename the fact or `let` of that name."
        if place[::2] == ("facts", "each") and not expr.may_give(cel.Type.LIST):
            yield place, "This must give a list."
        if place == ("amount", "minor") and not expr.may_give(cel.Type.INT):
            yield place, "This must give a whole number of minor units. minor(decimal, currency) makes one."


def _undefined(name: str, expr: Expr, place: Place, tool: Tool) -> str:
    if name == "amount":
        return "This tool has no `amount`." + (" Did you mean args.amount?" * (name in (tool.arguments.names or ())))
    if name == SETTINGS:
        return "This file has no `settings`. Name them at its top."
    if name == REPLY:
        return (
            "`reply` is defined only once a write has been answered, as in `run.accepted`, `run.refusal` and `verify`."
        )
    if name == ITEM and place[0] in ("facts", "diff"):
        return "`item` is defined only under the `with` of a fact that has `each`, and under `columns`."
    if name in (tool.arguments.names or ()):
        return f"{name!r} is not defined. Did you mean args.{name}?"
    hint = did_you_mean(name, [*tool.derived, *BUILT_IN, *(exponents() if place == ("amount", "currency") else ())])
    if expr.source == name and "with" in place:
        hint += f""" For the word itself, write '"{name}"'."""
    return f"{name!r} is not defined.{hint or ' Add it to `facts` or `let`.'}"


def _is_condition(place: Place) -> bool:
    if place[:3:2] == ("facts", "finding"):  # its labels are the author's own
        return False
    return (
        place[0] in ("facts", "checks", "rules", "run", "verify") and place[-1] in _CONDITIONS and "with" not in place
    )


def _sees_item(place: Place, tool: Tool) -> bool:
    if place[:3:2] == ("facts", "with"):
        return tool.definition.facts[str(place[1])].each is not None
    return _is_a_column(place)


def _is_a_column(place: Place) -> bool:
    return (place[0] == "diff" and len(place) == 4) or (place[:3:2] == ("facts", "finding") and len(place) == 6)


def _sees_reply(place: Place, tool: Tool) -> bool:
    answered = place[0] == "verify" or place in (("run", "accepted"), ("run", "refusal")) or _sees_result(place, tool)
    return answered and tool.effect != "read"


def _sees_result(place: Place, tool: Tool) -> bool:
    if place[0] == "verify":
        return place[1] != "with"
    after = place[0] in ("returns", "undo", "messages") and place[1:] not in (("waiting",), ("follow_up",))
    return after and tool.definition.run is not None


def _sees_signals(place: Place, tool: Tool) -> bool:
    if place[0] == "rules":
        return tool.definition.rules[int(place[1])].then != "allow"
    return place[0] in ("checks", "let")  # a `let` is judged where it is used


def _circles(tool: Tool) -> Faults:
    def place(name: str) -> Place:
        return ("amount",) if name == "amount" else ("let" if name in tool.definition.let else "facts", name)

    graph = {
        name: sorted({n for expr in exprs for n in expr.names} & tool.derived.keys())
        for name, exprs in tool.derived.items()
    }
    depth: dict[str, int] = {}
    try:
        for name in TopologicalSorter(graph).static_order():
            depth[name] = 1 + max((depth[other] for other in graph[name]), default=0)
            if depth[name] == LONGEST_CHAIN + 1:
                yield place(name), f"This rests on a chain of more than {LONGEST_CHAIN} other names."
    except CycleError as error:
        circle = error.args[1][::-1]
        yield place(circle[0]), f"This is a circular reference: {' → '.join(circle)}. Define one without the other."


def _example(place: Place, example: Example, file: PolicyFile) -> Faults:
    if isinstance(example, PolicyTest):
        yield from _unknown((*place, "caps_used"), "cap", example.caps_used, file.caps)
        yield from _unknown((*place, "settings"), "setting", example.settings, file.settings)
        if example.expect.code == Code.TOOL_NOT_ALLOWED:
            return
        yield from _unknown((*place, "roles"), "agent role", example.roles or (), file.agents)
    yield from _unknown((*place, "tool"), "tool", [example.tool], file.tools)
    if example.tool in file.tools:
        yield from _unknown((*place, "facts"), "fact", example.facts, file.tools[example.tool].facts)
