from argparse import ArgumentParser, Namespace

from accounts import agents
from accounts.models import Agent
from accounts.names import edited
from approvals.authority import team_limits
from audit.as_of import as_of_now
from common.durations import in_words, parse_duration
from common.errors import Refusal
from console.admin.roles import near_misses_of_agent
from secondkey.commandline.command import SecondkeyCommand


class Command(SecondkeyCommand):
    help = "Add, list, change and disable agents, and rotate their keys."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.subcommand(parser, "add", self.add, "Add an agent and print its key.")
        add.add_argument("--role", action="append", required=True, help="as under a policy's `agents`; may be repeated")
        self.subcommand(parser, "list", self.show_all, "List every agent.")
        change = self.subcommand(parser, "change", self.change, "Change an agent's roles or team.")
        for option in ("--add-role", "--remove-role"):
            change.add_argument(option, action="append", default=[], metavar="ROLE")
        change.add_argument("--leave-limits", action="store_true", help="free it from its old team's limits")
        for each in (add, change):
            each.add_argument("--team", help="the people's role that looks after it")
        rotate = self.subcommand(parser, "rotate", self.rotate, "Print a new key, and put an end to the old ones.")
        rotate.add_argument("--overlap", default="24h", help="how long the old keys still work (24h; 0s for a leak)")
        revoke = self.subcommand(parser, "revoke", self.revoke, "End one key at once.")
        for each in (
            *(add, change, rotate, revoke),
            self.subcommand(parser, "keys", self.show_keys, "List an agent's working keys."),
            self.subcommand(parser, "disable", self.disable, "End an agent's access, and cancel what waits."),
            self.subcommand(parser, "enable", self.enable, "Let a disabled agent's keys work again."),
        ):
            each.add_argument("name")
        revoke.add_argument("key", type=int, help="its number in `agent keys`")

    # Everything but the key goes to standard error, so that KEY=$(secondkey agent add ...) works.
    def add(self, options: Namespace) -> None:
        doubts = near_misses_of_agent(as_of_now(), options.role, options.team or "")
        agent, key = agents.add_agent(options.name, options.role, team=options.team or "", by=None)
        self.warn(*doubts, f"Added {agent}. Its key is shown only now:")
        self.say(key)

    def rotate(self, options: Namespace) -> None:
        overlap = parse_duration(options.overlap)
        key = agents.rotate_key(agents.agent_named(options.name), overlap=overlap, by=None)
        old_keys = f"end within {in_words(overlap)}" if overlap else "have ended"
        self.warn(f"The old keys {old_keys}. The new key is shown only now:")
        self.say(key)

    def show_all(self, options: Namespace) -> None:
        self.table(
            ["NAME", "STATE", "ROLES", "TEAM"],
            (
                (agent.name, "active" if agent.is_active else "disabled", ", ".join(agent.roles), agent.team)
                for agent in Agent.objects.order_by("name")
            ),
        )

    def change(self, options: Namespace) -> None:
        agent = agents.agent_named(options.name)
        roles = edited(agent.roles, options.add_role, options.remove_role, f"{agent} has no role")
        team = agent.team if options.team is None else options.team
        doubts = near_misses_of_agent(as_of_now(), roles, team)
        try:
            team_limits.change_agent(agent, roles, team=team, leave_limits=options.leave_limits, by=None)
        except team_limits.WouldLeaveLimits as refusal:
            raise Refusal(f"{refusal} Nothing was changed. To go on, add --leave-limits.") from None
        self.warn(*doubts)
        self.say(f"{agent}'s roles: {', '.join(agent.roles) or 'none'}. Its team: {agent.team or 'none'}.")

    def show_keys(self, options: Namespace) -> None:
        self.table(
            ["KEY", "STARTS WITH", "ISSUED", "ENDS"],
            (
                (
                    key.pk,
                    key.hint,
                    *(at and at.isoformat(timespec="seconds") for at in (key.created_at, key.expires_at)),
                )
                for key in agents.keys_of(agents.agent_named(options.name))
            ),
        )

    def revoke(self, options: Namespace) -> None:
        agents.revoke_key(agents.key_numbered(agents.agent_named(options.name), options.key), by=None)
        self.say(f"Key {options.key} has ended, with the session keys that it opened.")

    def disable(self, options: Namespace) -> None:
        from approvals.authority.policies import disable_agent  # which is slow to import

        self.say(f"{options.name} is disabled. {disable_agent(agents.agent_named(options.name), by=None)}")

    def enable(self, options: Namespace) -> None:
        agents.set_agent_active(agents.agent_named(options.name), True, by=None)
        self.say(f"{options.name} is enabled.")
