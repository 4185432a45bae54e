"""How soon `serve` is healthy, and how much memory it holds when idle."""

import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from tests.support.live import LiveGate


def start(size: int = 5) -> None:
    with tempfile.TemporaryDirectory(prefix="sk-bench-") as folder:
        gate, seconds, megabytes = LiveGate(Path(folder), Path(folder)), [], []
        for _ in range(size + 1):  # the first creates the database
            began = time.perf_counter()
            gate.start()
            seconds.append(time.perf_counter() - began)
            time.sleep(8)
            family = [psutil.Process(gate.process.pid), *gate.family()]
            # Proportional set size: forked processes share most of their pages, which RSS would count for each.
            megabytes.append(sum(process.memory_full_info().pss for process in family) / 1e6)
            gate.stop()
    print(f"serve is healthy in {median(seconds[1:]):.1f} s ({seconds[0]:.1f} s on a new home)")
    print(f"Idle, with PostgreSQL and Redis: {median(megabytes[1:]):.0f} MB")
