"""Two web processes, two workers and a scheduler, and the killing of what this process started."""

import random
import threading
from collections import Counter
from subprocess import Popen

import psutil

from bench.rig import Rig
from tests.support.live import kill_tree
from tests.support.waiting import free_port

SERVERS = {"PostgreSQL": "postgres", "Redis": "redis-server"}
VICTIMS = ["worker", "worker", *SERVERS]
SECONDS_BETWEEN_KILLS = (2, 8)


class Cluster:
    def __init__(self, gate: Rig) -> None:
        self.gate = gate
        self.ports = [gate.port, free_port()]
        self.kills: Counter[str] = Counter()
        self.webs: list[Popen[bytes]] = []
        self.workers: list[Popen[bytes]] = []

    def start(self) -> None:
        self.workers = [self.gate.spawn("worker") for _ in range(2)]
        self.gate.spawn("scheduler")
        self.webs = [self.gate.spawn("web", "--port", port, "--processes", 1) for port in self.ports]
        for port, web in zip(self.ports, self.webs, strict=True):
            self.gate.port, self.gate.process = port, web
            self.gate.wait_until_healthy()

    def kill_until(self, over: threading.Event, seed: int) -> None:
        dice = random.Random(seed)
        while True:
            for victim in dice.sample(VICTIMS, len(VICTIMS)):
                if over.wait(dice.uniform(*SECONDS_BETWEEN_KILLS)):
                    return
                self.kills[victim] += self._kill_worker(dice.randrange(2)) if victim == "worker" else _kill(victim)

    def revive_workers(self) -> None:
        """As a process manager would. One that starts while the database is down exits."""
        self.workers = [one if one.poll() is None else self.gate.spawn("worker") for one in self.workers]

    def _kill_worker(self, number: int) -> bool:
        worker = self.workers[number]
        if alive := worker.poll() is None:
            kill_tree(worker.pid)
            worker.wait()
        self.revive_workers()
        return alive


def _kill(server: str) -> bool:
    """It is a child of a keeper that this process started, which starts it again."""
    for keeper in psutil.Process().children():
        for process in keeper.children():
            if process.name() == SERVERS[server]:
                kill_tree(process.pid)
                return True
    return False
