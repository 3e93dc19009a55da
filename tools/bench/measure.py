"""Takes measurements in turns, so that a change in the machine's load falls on all the contestants alike."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

# A child's peak memory starts at its parent's, so the command is started by a Python that has imported nothing.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(pid, 0)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, peak, usage.ru_utime + usage.ru_stime)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    peak_bytes: float
    processor_seconds: float


class CommandFailed(Exception):
    pass


class Figure(NamedTuple):
    """One line of the table."""

    subject: str
    ours: float
    peer_name: str
    peer: float
    unit: str
    limit: float | None = None  # on ours / peer

    @property
    def ratio(self) -> float:
        return self.ours / self.peer


def launch(arguments: Sequence[str | Path]) -> subprocess.CompletedProcess[str]:
    """What the command prints comes back as `stderr`."""
    result = subprocess.run([sys.executable, "-S", "-c", LAUNCHER, *arguments], capture_output=True, text=True)
    if result.returncode:
        last_line = result.stderr.strip().rpartition("\n")[2]
        raise CommandFailed(f"{Path(arguments[0]).name} failed: {last_line[:200]}")
    return result


def command_cost(*arguments: str | Path) -> Cost:
    return Cost(*map(float, launch(arguments).stdout.split()))


def output_of(*arguments: str | Path) -> str:
    return launch(arguments).stderr


def seconds(action: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    result = action()
    elapsed = clock() - start
    del result  # Freeing it is not part of the time.
    return elapsed


def medians(contestants: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    """The median of what each contestant returns. Who goes first changes with the round."""
    samples: list[list[float]] = [[] for _ in contestants]
    for n in range(rounds):
        for k in range(len(contestants)):
            turn = (n + k) % len(contestants)
            samples[turn].append(contestants[turn]())
    return [statistics.median(values) for values in samples]
