from argparse import ArgumentParser, Namespace
from pathlib import Path

from django.conf import settings

from secondkey.command import SecondkeyCommand
from secondkey.embedded.backups import back_up


class Command(SecondkeyCommand):
    help = "Write the embedded database to a file, while the gate runs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def run(self, options: Namespace) -> None:
        back_up(options.file)
        self.say(f"Wrote the database to {options.file}. Keep a copy of {settings.HOME} too, without its `servers`.")
