from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from pathlib import Path

from common.errors import Refusal
from secondkey.command import SecondkeyCommand


class Command(SecondkeyCommand):
    help = "Draft, check, test and apply policy files."

    def add_arguments(self, parser: ArgumentParser) -> None:
        for command in (
            self.subcommand(parser, "check", self.check_file, "Validate a policy file.", database=False),
            self.subcommand(parser, "test", self.test_file, "Run a policy file's own tests.", database=False),
            self.subcommand(parser, "apply", self.apply_file, "Put a policy file in force."),
        ):
            command.add_argument("file", type=Path, metavar="FILE")

    def check_file(self, options: Namespace) -> None:
        from policy.source import read_policy

        policy = read_policy(options.file)
        self.say(f"{policy.name} version {policy.version} is valid. Tools: {', '.join(policy.tools) or 'none'}.")

    def test_file(self, options: Namespace) -> None:
        from policy.rehearsal import run_tests
        from policy.source import read_policy

        trials = run_tests(read_policy(options.file), datetime.now(UTC))
        for trial in trials:
            self.say(f"FAILED  {trial.name}: {trial.failure}" if trial.failure else f"passed  {trial.name}")
        if failed := sum(bool(trial.failure) for trial in trials):
            raise Refusal(f"{failed} of {len(trials)} tests failed.")
        self.say(f"{len(trials)} passed." if trials else "The file is valid, and has no `tests`.")

    def apply_file(self, options: Namespace) -> None:
        from approvals.policies import apply_policy
        from audit.events import OPERATOR
        from policy.source import read_policy

        policy = read_policy(options.file)
        self.warn(*(f"Warning: {warning}" for warning in apply_policy(policy, by=OPERATOR)))
        self.say(f"{policy.name} version {policy.version} is in force.")
