"""What a valid policy says that its author probably did not mean."""

from collections.abc import Iterator

from policy.files.spec import Policy, Tool


def warnings(policy: Policy) -> list[str]:
    listed = policy.tools_for(policy.agents)
    undos = {tool.undo.tool for tool in policy.tools.values() if tool.undo}
    found: list[str] = []
    for tool in policy.tools.values():
        if tool.name in listed:
            found += _unguarded(tool)
        elif tool.name not in undos and not tool.always_denied:
            found.append(f"{tool.name} is on no list under `agents`, so no agent can use it.")
        if not tool.definition.rules:
            found.append(f"{tool.name} has no `rules`, so it is always denied.")
    shared = {name for tool in policy.tools.values() for name in tool.shared}
    found += [f"No tool uses {name}, which is in the file's `let`." for name in policy.let if name not in shared]
    for name, setting in policy.settings.items():
        if name not in policy.settings_used:
            found.append(f"Nothing uses the setting {name}.")
        elif setting.changed_by and setting.max is None and setting.kind not in ("boolean", "list"):
            found.append(f"{setting.changed_by} can propose any value for {name}. Give it a `max`.")
    used = {cap for tool in policy.tools.values() for cap in tool.definition.all_caps}
    return found + [f"The cap {cap} limits nothing: no tool lists it." for cap in policy.caps if cap not in used]


def _unguarded(tool: Tool) -> Iterator[str]:
    written = tool.definition
    if tool.effect == "read" or written.caps or any(check.always_guards for check in written.checks):
        return
    for number, rule in enumerate(written.rules, 1):
        if rule.then != "allow" or rule.within:
            continue
        if written.amount:
            # A threshold is no guard by itself: the agent can pay in pieces.
            yield (
                f"{tool.name}: rule {number} lets an agent pay as often as it likes, with no person, cap or check in "
                "the way. Add a cap with `within`."
            )
        elif tool.effect == "irreversible" and rule.catches_all:
            yield (
                f"{tool.name}: rule {number} lets an agent do what cannot be undone, with no person, cap or check in "
                "the way. Add a check, a cap with `within`, or `then: ask`."
            )
