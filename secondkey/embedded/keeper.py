"""A small process that runs one embedded server, restarts it after a crash, and stops it when its last user leaves.

Users hold a shared lock on one file, so the keeper's exclusive lock is granted when none is left, even after SIGKILL.
"""

import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from secondkey.embedded import postgres
from secondkey.embedded.processes import end_with_parent, lock, try_lock

Server = subprocess.Popen[bytes]
RESTART_SECONDS = 0.5


def start_postgres(programs: Path, folder: Path, alive: int) -> Server:
    data = folder / "postgres"
    # No process of the old server is left, but these would stop the new one if its process id had been reused.
    for stale in ("postmaster.pid", ".s.PGSQL.5432.lock"):
        (data / stale).unlink(missing_ok=True)
    with postgres.access(data, alive) as (path, options):
        ending = partial(end_with_parent, os.getpid(), signal.SIGINT)
        return subprocess.Popen([str(programs / "postgres"), "-D", path], preexec_fn=ending, **options)


def start_redis(programs: Path, folder: Path, alive: int) -> Server:
    arguments = ["--port", "0", "--unixsocket", "redis.sock", "--unixsocketperm", "700", "--save", ""]
    return subprocess.Popen(
        [str(programs / "redis-server"), *arguments, "--loglevel", "warning"],
        cwd=folder,
        env={},
        pass_fds=[alive],
        preexec_fn=partial(end_with_parent, os.getpid(), signal.SIGKILL),
    )


STARTERS: dict[str, Callable[[Path, Path, int], Server]] = {"postgres": start_postgres, "redis": start_redis}


def keep(name: str, programs: Path, folder: Path, keeper_lock: int) -> None:
    server: Server | None = None
    started = 0.0
    # It ends when the last user has left, and the lock is then this process's until it exits.
    in_use = threading.Thread(target=lock, args=[folder / f"{name}-users.lock"], daemon=True)
    in_use.start()
    while in_use.is_alive():
        down = server is None or server.poll() is not None
        if server and down and server.returncode > 0:
            sys.exit(f"{name} exited with status {server.returncode}")  # It cannot run, and has said why.
        # Every process of a server inherits this lock, so it is free only when the last of them has gone.
        if down and time.monotonic() > started + RESTART_SECONDS and (alive := try_lock(folder / f"{name}.lock")):
            server, started = STARTERS[name](programs, folder, alive), time.monotonic()
            os.close(alive)
        in_use.join(0.05 if down else RESTART_SECONDS)
    if server:
        server.send_signal(signal.SIGINT if name == "postgres" else signal.SIGKILL)
        server.wait()
    # Before the users' lock goes, so that a newcomer waiting on that one finds this one free.
    fcntl.flock(keeper_lock, fcntl.LOCK_UN)


if __name__ == "__main__":
    keep(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
