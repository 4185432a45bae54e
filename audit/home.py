"""The log's files in the home, where whoever controls the database cannot reach them."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings


def path(name: str) -> Path:
    folder: Path = settings.HOME / "audit"
    return folder / name


def read(name: str) -> bytes:
    """Empty if there is no such file."""
    try:
        return path(name).read_bytes()
    except FileNotFoundError:
        return b""


@contextmanager
def locked(name: str) -> Iterator[None]:
    """One writer at a time, among the threads and processes that share the home."""
    lock = path(f".{name}.lock")
    lock.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with lock.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def write(name: str, content: bytes) -> None:
    """Call it while `locked`. Readers, and whoever comes after a crash, find the old content or the new."""
    draft = path(f".{name}.draft")
    with open(draft, "wb", opener=lambda at, flags: os.open(at, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path(name))
    folder = os.open(draft.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
