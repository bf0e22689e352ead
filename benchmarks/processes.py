"""Measures a whole process."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# A small parent starts it, since a child's peak memory counts its parent's.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Usage(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    printed: list[str]


def measure(*command: str | Path, folder: Path | None = None) -> Usage:
    done = subprocess.run([sys.executable, "-S", "-c", LAUNCHER, *command], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    *printed, usage = done.stdout.splitlines()
    return Usage(*map(float, usage.split()), printed)
