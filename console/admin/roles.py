"""The roles worth offering. Roles are free-form names, and a misspelt one would silently do nothing."""

from accounts import directory
from accounts.models import ADMIN, AUDITOR
from audit.epoch import Epoch
from policy.versions import active_policies


def asked_by_policy(epoch: Epoch) -> set[str]:
    tools = [active.policy.tools[name] for name, active in active_policies(epoch).items()]
    rules = [rule for tool in tools for rule in tool.definition.rules]
    named = {role for rule in rules for role in (*rule.approvers, rule.tell, rule.escalate_to) if role}
    return named.union(*(tool.probation or () for tool in tools))


def for_people(epoch: Epoch) -> set[str]:
    return {ADMIN, AUDITOR}.union(asked_by_policy(epoch), *(each.roles for each in directory.people(epoch).values()))


def held_by_nobody(epoch: Epoch) -> list[str]:
    return sorted(role for role in asked_by_policy(epoch) if not directory.holders(epoch, role))


def for_agents(epoch: Epoch) -> set[str]:
    in_policy = {role for active in active_policies(epoch).values() for role in active.policy.agents}
    return in_policy.union(*(agent.roles for agent in directory.agents(epoch).values()))


def tools_for(epoch: Epoch, roles: list[str]) -> list[str]:
    return sorted(name for name, active in active_policies(epoch).items() if name in active.policy.tools_for(roles))
