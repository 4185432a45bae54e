"""What a candidate has in common with the version that decided a request, worked out once for each tool."""

from dataclasses import dataclass

from policy.files.format.settings import SETTINGS
from policy.files.lint import settings_read
from policy.files.spec import Policy, Tool


@dataclass(frozen=True, slots=True)
class InCommon:
    decides_alike: bool = False  # nothing that a verdict rests on differs
    reads_alike: bool = False  # nor anything that is put into words
    facts: frozenset[str] = frozenset()  # those that are fetched with the same call and values, whatever the request
    caps: frozenset[str] = frozenset()  # likewise, those that are counted on the same counter and window


def in_common(old: Policy | None, new: Policy, name: str) -> InCommon:
    if not old or name not in new.tools or old.locale != new.locale:
        return InCommon()
    before, after = old.tools[name], new.tools[name]
    return InCommon(
        _deciding_parts(old, before) == _deciding_parts(new, after),
        _wording(before) == _wording(after),
        frozenset(fact for fact in after.definition.facts if _origin(before, fact) == _origin(after, fact)),
        frozenset(
            cap
            for cap in before.definition.all_caps & after.definition.all_caps
            if _counter(old, before, cap) == _counter(new, after, cap)
        ),
    )


def _deciding_parts(policy: Policy, tool: Tool) -> object:
    roles = {role for role, tools in policy.agents.items() if tool.name in tools}
    return policy.name, policy.timezone, roles, tool.wishes, tool.digest, tool.probation, tool.definition.probation


def _wording(tool: Tool) -> str:
    worded = tool.definition.model_copy(update={"checks": (), "caps": (), "rules": ()})
    return repr([worded, _values(tool, worded)])


def _values(tool: Tool, *parts: object) -> dict[str, object]:
    """Of the settings that these parts of it read."""
    return {name: tool.settings[name].value for name in sorted(settings_read(tool.definition, *parts))}


def _counter(policy: Policy, tool: Tool, name: str) -> object:
    cap, target = policy.caps[name], tool.definition.target
    owner = (
        [repr(target), _values(tool, target), _origin(tool, *(name for hole in target.holes for name in hole.names))]
        if target
        else None
    )
    currency = None if cap.amounts is None else _origin(tool, "amount")
    key = (
        [repr(cap.key), _values(tool, cap.key), _origin(tool, *cap.key.names)]
        if cap.key
        else owner
        if cap.per == "target"
        else None
    )
    return policy.name, policy.timezone, cap.per, cap.window, currency, key


def _origin(tool: Tool, *names: str) -> dict[str, str]:
    """How these names are defined, and each that they rest on."""
    written = tool.definition
    behind = [each for name in names for expr in tool.derived.get(name, ()) for each in tool.behind(expr)]
    definitions: dict[str, object] = {
        name: (fact.call, fact.values, fact.when, fact.each) for name, fact in written.facts.items()
    }
    definitions = {SETTINGS: _values(tool, *behind), **definitions, **written.let, "amount": written.amount}
    return {name: repr(definitions.get(name)) for name in set(names).union(*(each.names for each in behind))}
