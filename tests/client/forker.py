"""Imports libraries once, then runs each job on its input as `python SCRIPT` would, in a forked process.

That process ends with the job, unless the job says `stay`. It then takes the next one too, or ends at an empty line.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import sys
from pathlib import Path

gc.disable()
for library in sys.argv[1:]:
    importlib.import_module(library)
gc.freeze()
gc.enable()
statuses = os.fdopen(os.dup(1), "w", buffering=1)


def run(job):
    signal.alarm(120)
    os.chdir(job["cwd"])
    os.environ |= job["env"]
    for number, name in [(1, "stdout"), (2, "stderr")]:
        with Path(name).open("w") as file:
            os.dup2(file.fileno(), number)
    sys.argv, sys.path[0] = job["argv"], str(Path(job["argv"][0]).parent)
    sys.modules.pop("stage", None)  # It reads the job as it is imported.
    runpy.run_path(sys.argv[0], run_name="__main__")
    sys.stdout.flush()
    signal.alarm(0)


for line in sys.stdin:
    if child := os.fork():
        print(os.waitpid(child, 0)[1], file=statuses)
        continue
    while line.strip():
        run(job := json.loads(line))
        if not job["stay"]:
            break
        print(0, file=statuses)
        line = sys.stdin.readline()
    break
