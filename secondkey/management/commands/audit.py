import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from django.template.defaultfilters import pluralize

from audit.links import Position, Problems
from common.errors import Refusal
from secondkey.command import SecondkeyCommand


class Command(SecondkeyCommand):
    help = "Verify or export the audit log."

    def add_arguments(self, parser: ArgumentParser) -> None:
        verify = self.subcommand(
            parser, "verify", self.verify, "Exit 0 only if the log is whole.", database=lambda given: not given.file
        )
        verify.add_argument("--file", type=Path, help="an export to verify, with no database")
        verify.add_argument("--public-key", type=Path, metavar="FILE", help="the key that must have signed it")
        self.subcommand(parser, "export", self.export, "Print the log as JSON Lines, ending in a signed checkpoint.")
        self.subcommand(parser, "public-key", self.public_key, "Print the public key, as PEM.", database=False)

    def verify(self, options: Namespace) -> None:
        from audit import checkpoints, signing
        from audit.export import ExportCheck
        from oversight.verification.verify import describe_break, verify

        if options.file:
            if not options.public_key:
                raise Refusal("--file needs --public-key: the key that `secondkey audit public-key` printed.")
            check = ExportCheck(signing.read_public_key(options.public_key))
            with options.file.open("rb") as lines:
                head = check.run(lines)
            self._conclude(check.problems, head)
            self.say(*map(describe_break, check.breaks))
            return
        verdict = verify()
        self._conclude(verdict.problems, verdict.head)
        self.say(*map(describe_break, verdict.breaks))
        checkpoints.sign_after(verdict.head)

    def export(self, options: Namespace) -> None:
        from audit.export import export

        sys.stdout.buffer.writelines(export())

    def public_key(self, options: Namespace) -> None:
        from audit import signing

        self.stdout.write(signing.public_key_pem())

    def _conclude(self, problems: Problems, head: Position) -> None:
        if problems:
            raise Refusal("\n".join(["The log is not whole.", *problems.lines()]))
        self.say(f"The log is whole: {head.seq:,} event{pluralize(head.seq)}.")
