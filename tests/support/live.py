"""Real `secondkey` processes, driven as their users drive them."""

import os
import subprocess
import sys
from contextlib import suppress
from itertools import count
from urllib.request import urlopen

import psutil
import pytest

from tests.support.users import PASSWORD, LiveAgent, LivePerson
from tests.support.waiting import free_port, until

SECONDKEY = (sys.executable, "-m", "secondkey")
TEST_SETTINGS = (
    *("DATABASE_URL", "DATABASE_OWNER_URL", "REDIS_URL", "DJANGO_SETTINGS_MODULE", "DJANGO_ALLOW_ASYNC_UNSAFE"),
    *("SECONDKEY_SECRET_KEY", "SECONDKEY_DATABASE_CONNECTIONS"),
)


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill_tree(pid):
    """SIGKILL for a process and all that it started. They are frozen first, so that none can react."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        family = [root, *root.children(recursive=True)]
        for signal in (psutil.Process.suspend, psutil.Process.kill):
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    signal(member)
        until(lambda: not any(map(is_running, family)))


class LiveGate:
    """A home with its own PostgreSQL and Redis. Write its files and set `env`, then `start` it."""

    def __init__(self, home, logs, command=SECONDKEY, **env):
        self.home, self.logs, self.command = home, logs, command
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {name: value for name, value in os.environ.items() if name not in TEST_SETTINGS}
        self.env |= {"SECONDKEY_HOME": str(home), "SECONDKEY_RATE_LIMIT": "100000", **env}
        self.process = None
        self.spawned = []
        self.numbers = count(1)

    @property
    def log(self):
        return (self.logs / "gate.log").read_text()

    def spawn(self, *words, **options):
        """A command left running, its output going to `log`."""
        with (self.logs / "gate.log").open("ab") as log:
            command = [*self.command, *map(str, words)]
            process = subprocess.Popen(command, env=self.env, cwd=self.logs, stdout=log, stderr=log, **options)
        self.spawned.append(process)
        return process

    def start(self, *words):
        self.process = self.spawn(*(words or ["serve"]), "--port", self.port)
        self.wait_until_healthy()
        return self

    def is_healthy(self):
        try:
            with urlopen(f"http://127.0.0.1:{self.port}/healthz", timeout=15):
                return True
        except OSError:
            return False

    def wait_until_healthy(self):
        until(lambda: self.process.poll() is not None or self.is_healthy(), 300)
        assert self.process.poll() is None, self.log

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def crash(self):
        kill_tree(self.process.pid)
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        for process in self.spawned:
            if process.poll() is None:
                process.terminate()
        for process in self.spawned:
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                kill_tree(process.pid)

    def cli(self, *words, stdin="", check=True):
        command = [*self.command, *map(str, words)]
        done = subprocess.run(
            command, env=self.env, cwd=self.logs, input=stdin, capture_output=True, text=True, timeout=300, check=False
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def apply(self, policy):
        """Takes a policy's text, or its path."""
        if isinstance(policy, str):
            (path := self.logs / "policy.yaml").write_text(policy, encoding="utf-8")
            policy = path
        self.cli("policy", "apply", policy)

    def agent(self, role, **options):
        key = self.cli("agent", "add", f"agent-{next(self.numbers)}", "--role", role).stdout.splitlines()[-1]
        return LiveAgent(self.url, key, **options)

    def person(self, name, *roles, **options):
        words = ["user", "add", name, "--email", f"{name}@example.com", *(f"--role={role}" for role in roles)]
        self.cli(*words, "--password-stdin", stdin=PASSWORD)
        return LivePerson(self.url, name, **options)


@pytest.fixture
def new_gate(tmp_path_factory):
    """Makes private gates, not yet started. Keywords in capitals are environment variables."""
    gates = []

    def make(home=None, **options):
        home = home or tmp_path_factory.mktemp("gate-home")
        gates.append(LiveGate(home, tmp_path_factory.mktemp("gate-logs"), **options))
        return gates[-1]

    yield make
    for gate in gates:
        gate.close()
        if gate.spawned:
            print(gate.log)  # Shown when the test fails.


@pytest.fixture
def attached_gate(db, home, new_gate):
    """A gate on this test's own database, Redis and home: `spawn("worker")`, or `start()` for everything."""
    return new_gate(home, **{name: os.environ[name] for name in TEST_SETTINGS if name in os.environ})
