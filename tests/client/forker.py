"""Imports libraries once, then runs each job on its input as `python SCRIPT` would, in a process of its own."""

import gc
import importlib
import json
import os
import runpy
import signal
import sys
from pathlib import Path

for library in sys.argv[1:]:
    importlib.import_module(library)
gc.freeze()

for line in sys.stdin:
    job = json.loads(line)
    if child := os.fork():
        print(os.waitpid(child, 0)[1], flush=True)
        continue
    signal.alarm(120)
    os.chdir(job["cwd"])
    os.environ |= job["env"]
    for number, name in [(1, "stdout"), (2, "stderr")]:
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
    sys.argv, sys.path[0] = job["argv"], str(Path(job["argv"][0]).parent)
    runpy.run_path(sys.argv[0], run_name="__main__")
    break
