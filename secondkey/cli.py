"""`secondkey X` and `python manage.py X`."""

import gc
import io
import os
import pkgutil
import sys
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any

from common.errors import Refusal
from secondkey.commandline.terminal import described, fail

COMMANDS = sorted(each.name for each in pkgutil.iter_modules([str(Path(__file__).parent / "management/commands")]))
# Django's other commands are left out: `flush`, `loaddata` and `changepassword` would change data unaudited.
FOR_DEVELOPERS = ("makemigrations", "showmigrations", "sqlmigrate", "shell")


def main() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # Closed by the caller. A lock or a socket would otherwise take its number.
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # An export is the same file under any locale.
    try:
        try:
            _load_django()
            dispatch(sys.argv[1:])
        finally:
            gc.freeze()  # Or Python would go through every object several times on its way out.
            sys.stdout.flush()
    except Refusal as refusal:
        fail(refusal)
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        # Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # The reader has had enough, as `head` does.
            sys.exit(141)
        fail(described(error))


def _load_django() -> None:
    import django

    from secondkey.configuration import logs

    os.environ["DJANGO_SETTINGS_MODULE"] = "secondkey.settings"
    gc.disable()  # Importing makes many objects and no garbage.
    django.setup()
    gc.freeze()
    gc.set_threshold(20_000)  # The command has more to import.
    gc.enable()
    logs.capture_strays()


def dispatch(words: list[str]) -> None:
    match words:
        case [] | ["help"] | ["--help" | "-h", *_]:
            print(_overview())
        case ["--version" | "version"]:
            from importlib.metadata import version

            print(version("secondkey"))
        case ["help", *rest]:
            dispatch([*rest, "--help"])
        case [name, *_] if name in COMMANDS:
            _command(name).run_from_argv(["secondkey", *words])
        case [name, *_] if name in FOR_DEVELOPERS:
            _django_command(words)
        case [name, *_]:
            guess = "".join(f" Did you mean `{close}`?" for close in get_close_matches(name, COMMANDS, n=1))
            raise Refusal(f"There is no command `{name}`.{guess} `secondkey --help` lists them.")


def _command(name: str) -> Any:
    return import_module(f"secondkey.management.commands.{name}").Command()


def _django_command(words: list[str]) -> None:
    from django.core.management import execute_from_command_line
    from django.db import connection

    from secondkey.commandline import runtime

    if words[0] == "makemigrations":
        # It compares files, and leaves a database with this engine alone.
        connection.settings_dict["ENGINE"] = "django.db.backends.dummy"
        execute_from_command_line(["secondkey", *words, "--skip-checks"])
    else:
        with runtime.services(migrated=words[0] == "shell"):
            execute_from_command_line(["secondkey", *words])


def _overview() -> str:
    from django.conf import settings

    width = max(map(len, COMMANDS), default=0)
    listing = [f"  {name:<{width}}  {_command(name).help}" for name in COMMANDS]
    return "\n".join(
        [
            "Secondkey: an approval gate for AI agents.\n\nusage: secondkey COMMAND [--help]\n",
            *listing,
            f"\nState is kept in {settings.HOME} (SECONDKEY_HOME).",
        ]
    )
