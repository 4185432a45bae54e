"""`secondkey X` and `python manage.py X`."""

import gc
import io
import os
import sys
from difflib import get_close_matches
from pathlib import Path

import django
from django.conf import settings
from django.core.management import execute_from_command_line, find_commands, load_command_class

from common.errors import Refusal
from secondkey.terminal import fail

COMMANDS = sorted(find_commands(str(Path(__file__).parent / "management")))
# Django's other commands are left out: `flush`, `loaddata` and `changepassword` would change data unaudited.
FOR_DEVELOPERS = ("makemigrations", "showmigrations", "sqlmigrate", "shell")


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "secondkey.settings"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # An export is the same file under any locale.
    try:
        # Importing makes many objects and no garbage.
        gc.disable()
        django.setup()
        gc.freeze()
        gc.enable()
        dispatch(sys.argv[1:])
    except Refusal as refusal:
        fail(refusal)


def dispatch(words: list[str]) -> None:
    match words:
        case [] | ["help" | "--help" | "-h"]:
            print(_overview())
        case ["--version" | "version"]:
            from importlib.metadata import version

            print(version("secondkey"))
        case ["help", *rest]:
            dispatch([*rest, "--help"])
        case [name, *_] if name in COMMANDS:
            load_command_class("secondkey", name).run_from_argv(["secondkey", *words])
        case [name, *_] if name in FOR_DEVELOPERS:
            _django_command(words)
        case [name, *_]:
            guess = "".join(f" Did you mean `{close}`?" for close in get_close_matches(name, COMMANDS, n=1))
            raise Refusal(f"There is no command `{name}`.{guess} `secondkey --help` lists them.")


def _django_command(words: list[str]) -> None:
    from django.db import connection

    from secondkey import runtime

    if words[0] == "makemigrations":
        # It compares files, and leaves a database with this engine alone.
        connection.settings_dict["ENGINE"] = "django.db.backends.dummy"
        execute_from_command_line(["secondkey", *words, "--skip-checks"])
    else:
        with runtime.services(migrated=words[0] == "shell"):
            execute_from_command_line(["secondkey", *words])


def _overview() -> str:
    width = max(map(len, COMMANDS), default=0)
    listing = [f"  {name:<{width}}  {load_command_class('secondkey', name).help}" for name in COMMANDS]
    return "\n".join(
        [
            "Secondkey: an approval gate for AI agents.\n\nusage: secondkey COMMAND [--help]\n",
            *listing,
            f"\nState is kept in {settings.HOME} (SECONDKEY_HOME).",
        ]
    )
