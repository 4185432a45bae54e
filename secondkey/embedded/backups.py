"""Backing up and restoring the embedded database, with PostgreSQL's own programs."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from django.conf import settings

from common.errors import Refusal
from secondkey.embedded import programs

DEADLOCK_TRIES = 5


def back_up(file: Path) -> None:
    """One consistent snapshot, taken while the gate runs. `file` appears only once it is complete."""
    _require_embedded("pg_dump")
    if file.exists():
        raise Refusal(f"{file} exists already. Choose another name, so that no backup is overwritten.")
    if not file.parent.is_dir():
        raise Refusal(f"{file.parent} is not a folder.")
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".secondkey-") as folder:
        draft = Path(folder, "backup")
        _run("pg_dump", "--format=custom", f"--file={draft}", f"--dbname={settings.DATABASE_OWNER_URL}", umask=0o077)
        draft.rename(file)


def restore(file: Path) -> None:
    """Replaces the whole database in one transaction: a backup that cannot be loaded changes nothing."""
    _require_embedded("pg_restore")
    if " TABLE DATA public audit_entry " not in _run("pg_restore", "--list", str(file.resolve(strict=True))):
        raise Refusal(f"{file} is not a backup of Secondkey's database. Nothing was changed.")
    # Unpacked in full first, because psql would commit a script that a damaged file had cut short.
    with tempfile.NamedTemporaryFile(dir=settings.EMBEDDED.folder, suffix=".sql") as script:
        _run("pg_restore", "--no-owner", f"--file={script.name}", str(file.resolve()))
        options = ("--no-psqlrc", "--quiet", "--single-transaction", "--set=ON_ERROR_STOP=1", f"--output={os.devnull}")
        # Unlike pg_restore's --clean, this also drops what later migrations have added.
        steps = ("--command=DROP OWNED BY CURRENT_USER", f"--file={script.name}")
        for tries_left in reversed(range(DEADLOCK_TRIES)):
            try:
                _run("psql", *options, *steps, f"--dbname={settings.DATABASE_OWNER_URL}")
                return
            except Refusal as refusal:
                if not (tries_left and "deadlock detected" in str(refusal)):  # with a gate that is still running
                    raise


def _require_embedded(program: str) -> None:
    if not settings.EMBEDDED.postgres:
        raise Refusal(f"This is for the embedded database. With DATABASE_URL, use {program}: see docs/backup.md.")


def _run(program: str, *arguments: str, **options: Any) -> str:
    command = [str(programs.servers() / program), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False, **options)
    if done.returncode:
        raise Refusal(f"{done.stderr.strip()}\nNothing was changed.")
    return str(done.stdout)
