"""A policy in plain words: all of it for people, and for agents only what helps them to ask well."""

import re

from common.durations import in_words
from common.money import format_money
from policy.files.format.calls import Fact
from policy.files.format.caps import Cap
from policy.files.format.rules import Check, Rule
from policy.files.format.settings import Setting
from policy.files.references import PREFIX
from policy.files.spec import SETTING_USE, Policy, Tool
from policy.language.expressions import Expr

_EFFECTS = {
    "read": "It only reads.",
    "reversible": "It makes a change that can be reversed.",
    "irreversible": "It makes a change that cannot be undone.",
}
_OWNERS = {"agent": "for each agent", "subject": "for each subject", "target": "for each target", "all": "in all"}
_COMPARISONS = {"==": "is", "!=": "is not", "<=": "is at most", "<": "is under", ">=": "is at least", ">": "is over"}
_SIMPLE = re.compile(r"""([\w.]+) ?(==|!=|<=|<|>=|>) ?(-?[\w.]+|"[^"\\]*"|'[^'\\]*')""")


def explain_policy(policy: Policy, *, canaries: bool = True) -> list[str]:
    """What it says beside its tools. Reviewers must not learn of its canaries."""
    lines = [
        f"Agents with the role {role} may use {_listed(sorted(tools)) or 'nothing'}."
        for role, tools in policy.agents.items()
    ]
    lines += [_explain_setting(name, setting, policy.locale) for name, setting in policy.settings.items()]
    lines += [f"The cap {name} allows {_cap(cap, policy)}." for name, cap in policy.caps.items()]
    if policy.caps:
        lines.append(f"A day runs from midnight in {policy.timezone.key}.")
    if canaries:
        lines += [f"The canary “{c.name}” tests reviewers about every {in_words(c.every)}." for c in policy.canaries]
    return lines


def explain_tool(policy: Policy, tool: Tool) -> list[str]:
    """For people. The sentences are in the order in which the gate applies them."""
    written = tool.definition
    lines = [tool.description] if tool.description else []
    lines.append(_EFFECTS[tool.effect])
    lines += [_explain_fact(name, fact, tool, policy) for name, fact in written.facts.items()]
    lines += [explain_check(check, tool, policy) for check in written.checks]
    lines += [f"It is denied beyond {_cap(policy.caps[name], policy)} ({name})." for name in written.caps]
    lines += [explain_rule(rule, number, tool, policy) for number, rule in enumerate(written.rules, 1)]
    if not written.rules or not written.rules[-1].catches_all:
        lines.append("Anything else is denied." if written.rules else "It is always denied.")
    if tool.always_denied:
        return lines
    if tool.probation:
        lines.append(
            f"While it is new or changed, {written.probation_role} approves its first {written.probation} writes."
        )
    if tool.run_by_agent:
        lines.append("The agent runs it, so the gate relies on the agent's runtime to wait.")
    elif tool.run_call:
        lines.append(f"The gate runs it with `{tool.run_call.call}`.")
    if written.verify:
        lines.append(f"The result is read back with `{written.verify.call}`.")
    if tool.amendable:
        lines.append(f"A reviewer may change {_listed(tool.amendable)}.")
    if tool.undo:
        lines.append(f"A reviewer can undo it with {tool.undo.tool}.")
    if tool.redact:
        lines.append(f"Only the review screen shows {_listed(tool.redact)}.")
    return lines


def explain_to_agent(policy: Policy, tool: Tool) -> list[str]:
    """No rule's condition or reason, no limit and no flag: each would show where the line is."""
    if tool.always_denied:
        return ["This is always denied."]
    lines = [_EFFECTS[tool.effect]]
    checks = [
        check.name for check in tool.definition.checks if check.always_guards and not tool.reads(check.must, "signals")
    ]
    if checks:
        lines.append(f"It must pass these checks: {'; '.join(checks)}.")
    if windows := {policy.caps[name].window for name in tool.definition.caps}:
        lines.append("There is a daily limit." if windows == {"day"} else "There is a limit.")
    rules = tool.definition.rules
    if asks_subject := any(tool.asks_subject(rule.approvers) for rule in rules):
        lines.append("The customer may have to confirm it on a card that the gate draws. You cannot confirm for them.")
    if not tool.can_run_without_staff:
        lines.append("A person must approve it first. Nothing happens until they do.")
    elif any(map(tool.staff_of, rules)) or tool.probation:
        lines.append("A person may have to approve it first. Nothing happens until they do.")
    elif not asks_subject:
        lines.append("It usually runs without waiting for a person.")
    return lines


def _explain_setting(name: str, setting: Setting, locale: str) -> str:
    bounds = f" It must be {words}." if (words := setting.bounds(locale)) else ""
    who = f" {setting.changed_by} may propose a change." if setting.changed_by else ""
    return f"The setting “{setting.title(name)}” ({name}) is {setting.in_words(setting.value, locale)}.{who}{bounds}"


def _explain_fact(name: str, fact: Fact, tool: Tool, policy: Policy) -> str:
    each = f", once for each item of `{' '.join(fact.each.source.split())}`" if fact.each else ""
    when = f", if {_condition(fact.when, tool, policy)}" if fact.when else ""
    return f"The gate looks up {name} with `{fact.call}`{each}{when}."


def explain_check(check: Check, tool: Tool, policy: Policy) -> str:
    if check.flag:
        result = f"it is flagged ({check.flag}) and goes on"
    else:
        result = f"it is denied ({check.deny})" if check.deny else f"the agent is asked for more ({check.needs_info})"
    logged = ", and logged as a bypass attempt" if check.suspicious else ""
    words = " or ".join(f"“{phrase}”" for phrase in policy.wishes[check.wish]) if check.wish else ""
    wished = f", if the customer has said {words}" if words else ""
    return f"Check “{check.name}”{wished}: unless {_condition(check.must, tool, policy)}, {result}{logged}."


def explain_rule(rule: Rule, number: int, tool: Tool, policy: Policy) -> str:
    conditions = [_condition(rule.when, tool, policy)] if rule.when and not rule.catches_all else []
    conditions += [f"it fits within {_cap(policy.caps[name], policy)}" for name in rule.within]
    lead = f"if {' and '.join(conditions)}, " if conditions else "otherwise " if number > 1 else "every time, "
    card = f"the customer must confirm within {in_words(rule.ttl or tool.ttl)}" * tool.asks_subject(rule.approvers)
    if rule.then != "deny" and not tool.staff_of(rule):
        result = card or "it runs with no person"
        result += f"; {rule.tell} is told afterwards" if rule.tell else ""
        result += f"; {rule.sample * 100:g}% are reviewed afterwards" if rule.sample else ""
    elif rule.then == "ask":
        ttl = rule.ttl or tool.ttl
        seats = [role if count == 1 else f"{count} people from {role}" for role, count in tool.staff_of(rule).items()]
        result = (f"{card}, and then " if card else "") + f"{_listed(seats)} must approve within "
        result += f"{in_words(rule.covered_ttl)} of covered time, and at most " if rule.covered_ttl else ""
        result += in_words(ttl)
        for place, role in enumerate(rule.escalate_to, 1):
            result += f"; after {in_words(rule.escalation_step(ttl) * place)}, {role} can too"
        result += f"; its priority is {rule.priority}" if rule.priority != "normal" else ""
        if follow_up := rule.follow_up or tool.definition.follow_up:
            result += f"; if it expires, {follow_up} follows up"
        if rule.bulk:
            second = f"somebody from {rule.bulk.second}" if rule.bulk.second else "a second person"
            result += f"; up to {rule.bulk.up_to} can be approved at once, if {second} agrees"
    else:
        result = "it is denied" + (f" ({rule.code})" if rule.code else "")
    why = f" Reason: “{rule.reason.source}”" if rule.reason else ""
    return f"Rule {number}: {lead}{result}.{why}" + (f" ({rule.cite})" if rule.cite else "")


def _condition(expr: Expr, tool: Tool, policy: Policy) -> str:
    """Plain comparisons joined by && become words. Anything else is safer shown as it was written."""
    source = " ".join(expr.source.split())
    comparisons = [found for part in source.split(" && ") if (found := _SIMPLE.fullmatch(part))]
    if len(comparisons) != source.count(" && ") + 1:
        words = f"`{source}`"
    else:
        words = " and ".join(_comparison(found[1], found[2], found[3], tool, policy) for found in comparisons)
    named = {name: tool.settings[name] for name in SETTING_USE.findall(words) if name in tool.settings}
    values = [f"{name} is {each.in_words(each.value, policy.locale)}" for name, each in named.items()]
    return f"{words} ({'; '.join(values)})" if values else words


def _comparison(left: str, operator: str, right: str, tool: Tool, policy: Policy) -> str:
    amount = tool.definition.amount
    is_amount = amount is not None and left in ("amount.minor", amount.minor.source)
    if right.startswith(PREFIX) and (setting := tool.settings.get(right.removeprefix(PREFIX))):
        right = setting.in_words(setting.value, policy.locale)
        left = "the amount" if is_amount and setting.kind == "money" else left
    elif amount and amount.code and is_amount and right.isdecimal():
        left, right = "the amount", format_money(int(right), amount.code, policy.locale)
    elif right == "null" and left in tool.definition.facts and operator in ("==", "!="):
        right, operator = "found", "==" if operator == "!=" else "!="
    return f"{left.removeprefix('args.')} {_COMPARISONS[operator]} {right.removeprefix('args.')}"


def _cap(cap: Cap, policy: Policy) -> str:
    amounts = [format_money(minor, currency, policy.locale) for currency, minor in (cap.amounts or {}).items()]
    limit = f"{cap.limit:,}" if cap.amounts is None else _listed(amounts) or "nothing"
    owner = _OWNERS.get(cap.counted_per) or f"for each `{cap.key and cap.key.source}`"
    return f"{limit} {cap.window_in_words} {owner}"


def _listed(words: list[str] | tuple[str, ...]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
