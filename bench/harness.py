"""Runs each measurement in a process of its own, and collects what the report needs."""

from __future__ import annotations

import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PEER_MEMORY = 12 << 30
TIME_CAP = 180

Result = dict[str, Any]
Finding = tuple[str, str]  # a row of the table of other costs: what, and the measurement in words


@dataclass(frozen=True)
class Finished:
    status: int
    seconds: float
    peak_mib: float
    output: str
    errors: str

    def failure(self) -> str:
        if self.status == -signal.SIGALRM:
            return f"not done in {TIME_CAP} s"
        if "can't allocate memory" in self.errors or "MemoryError" in self.errors:
            return "out of memory"
        return self.errors.strip().rpartition("\n")[2] or f"exit status {self.status}"


def launch(command: Sequence[object], threads: int, memory: int | None = None) -> Finished:
    def set_caps() -> None:
        signal.alarm(TIME_CAP)
        if memory:
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))

    settings = os.environ | {"OMP_NUM_THREADS": str(threads), "MKL_NUM_THREADS": str(threads)}
    settings["CUDA_VISIBLE_DEVICES"] = ""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen([*map(str, command)], stdout=output, stderr=errors, env=settings, preexec_fn=set_caps)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        return Finished(child.returncode, seconds, usage.ru_maxrss / 1024, output.read(), errors.read())


def succeeded(finished: Finished, *what: object) -> Finished:
    if finished.status != 0:
        sys.exit(f"error: {' '.join(map(str, what))}: {finished.failure()}")
    return finished


def result_of(finished: Finished) -> Result:
    """A measurement's own peak replaces that of its whole process."""
    return {"peak_mib": finished.peak_mib, "wall": finished.seconds} | json.loads(finished.output.splitlines()[-1])


@dataclass
class Harness:
    build: Path
    work: Path
    threads: int
    quick: bool
    ours_only: bool
    faults: list[str] = field(default_factory=list)  # what makes the run fail
    _results: dict[tuple[object, ...], Result] = field(default_factory=dict)

    @property
    def window(self) -> tuple[str, float]:
        return "--seconds", 0.1 if self.quick else 1.5

    def ours(self, command: str, workload: str = "", *flags: object, threads: int = 0) -> Result:
        """Measures once in a run, however many parts ask."""
        key = command, workload, threads or self.threads, *flags
        if key not in self._results:
            folder = [self.work / workload] if workload else []
            words = [self.build / "bin/laplace_bench", command, *folder, *self.window, *flags]
            self._results[key] = result_of(succeeded(launch(words, threads or self.threads), *words))
        return self._results[key]

    def archive(self, workload: str) -> Path:
        self.ours("save", workload)
        return self.work / workload / "ours.laplace"

    def peer(self, command: str, workload: str, *flags: object) -> Result:
        """Holds "failure" if the peer fails."""
        stored = self.work / workload / f"peer-{command}{'-quick' if self.quick else ''}.json"
        if self.ours_only:
            if not stored.exists():
                sys.exit(f"error: {stored} is missing. Run this part once without --ours-only.")
            return json.loads(stored.read_text())
        words = [sys.executable, HERE / "peer.py", command, self.work / workload, *self.window, *flags]
        finished = launch(words, self.threads, PEER_MEMORY)
        result = {"failure": finished.failure()} if finished.status else result_of(finished)
        stored.write_text(json.dumps(result))
        return result

    def working_peer(self, command: str, workload: str, *flags: object) -> Result:
        result = self.peer(command, workload, *flags)
        if "failure" in result:
            sys.exit(f"error: the peer's {command} on {workload}: {result['failure']}")
        return result

    def try_cli(self, *words: object, memory: int | None = None) -> Finished:
        return launch([self.build / "bin/laplace", *words], self.threads, memory)

    def cli(self, *words: object) -> Finished:
        return succeeded(self.try_cli(*words), "laplace", *words)


def figure(value: float) -> str:
    """Three significant digits, and no exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def peer_failure(cause: str) -> str:
    """The cell for a measurement that laplace-torch did not finish."""
    return f"fails in {PEER_MEMORY >> 30} GiB" if cause == "out of memory" else f"fails: {cause}"[:70]


def print_table(title: str, header: str, rows: Sequence[Sequence[object]]) -> None:
    names = header.split(" | ")
    print(f"\n### {title}\n")
    for row in (names, ["---"] * len(names), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
