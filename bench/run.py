"""Measures the library beside laplace-torch, prints Markdown tables and draws the chart. `make bench` runs this.

It fails if the two disagree or a size check does not hold.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import chart
import costs
import large_costs
import rates
import sizes
from harness import HERE, Harness, launch, print_table, succeeded
from large_jobs import LARGE_JOBS
from workloads import COMPARED

OTHER_COSTS = {
    "overhead": costs.overhead,
    "latency": costs.latency,
    "cold-start": costs.cold_start,
    "tuning": costs.tuning,
}
SMALL = [*(workload.name for workload in COMPARED), *OTHER_COSTS, "threads", "growth", "live", "sizes"]
NAMES = [*LARGE_JOBS, "fidelity", *SMALL]


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"any of {', '.join(NAMES)}; all by default. threads keeps to the workloads named"
    )
    parser.add_argument("--quick", action="store_true", help="short runs, whose times mean little")
    parser.add_argument("--ours-only", action="store_true", help="reuse laplace-torch's last results")
    parser.add_argument("--cores", type=int, default=2, help="how many CPUs both sides get (default: 2)")
    parser.add_argument("--build", type=Path, default=HERE.parent / "build", help="the build folder")
    parser.add_argument("--work", type=Path, help="where networks, data and results go (default: BUILD/bench-work)")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(NAMES):
        parser.error(f"no part is called {', '.join(sorted(unknown))}. The parts are {', '.join(NAMES)}")
    if not 1 <= arguments.cores <= len(os.sched_getaffinity(0)):
        parser.error(f"--cores must lie between 1 and {len(os.sched_getaffinity(0))}, the CPUs that are allowed")
    return arguments


def prepare(harness: Harness) -> None:
    """Writes the workloads again when what defines them has changed."""
    sources = b"".join((HERE / name).read_bytes() for name in ("networks.py", "prepare.py", "workloads.py"))
    digest = hashlib.sha256(sources).hexdigest()
    stamp = harness.work / "prepared"
    if not stamp.exists() or stamp.read_text() != digest:
        print(f"==> Writing networks and data, 2 GB, into {harness.work}", file=sys.stderr)
        succeeded(launch([sys.executable, HERE / "prepare.py", harness.work], harness.threads), "prepare.py")
        stamp.write_text(digest)


def describe_machine(cores: int) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    return f"{cores} CPUs of an {processor}; laplace-torch {version('laplace-torch')} on PyTorch {version('torch')}"


def main() -> None:
    arguments = read_arguments()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])  # every measurement inherits it
    work = arguments.work or arguments.build / "bench-work"
    harness = Harness(arguments.build.resolve(), work.resolve(), arguments.cores, arguments.quick, arguments.ours_only)
    machine = describe_machine(arguments.cores)
    rough = arguments.quick or arguments.ours_only
    print(f"{machine}.{' Not a full run: do not quote these figures.' if rough else ''}")

    parts = arguments.parts or NAMES
    if jobs := [job for name, job in LARGE_JOBS.items() if name in parts]:
        large_costs.compare(harness, jobs)
    if "fidelity" in parts:
        command = [sys.executable, HERE / "fidelity.py", harness.build / "bin/laplace", harness.work / "fidelity"]
        subprocess.run([*map(str, command)], check=True)
    if set(parts) & set(SMALL):
        prepare(harness)
    workloads = [workload for workload in COMPARED if workload.name in parts]
    bars = rates.compare(harness, workloads) if workloads else []
    if len(workloads) == len(COMPARED) and not harness.faults:
        picture = harness.work / "speed.svg" if rough else HERE.parent / "docs/speed.svg"
        picture.write_text(chart.draw(bars, f"Examples a second, on a log scale. {machine}."), encoding="utf-8")
        print(f"==> Drew {picture}", file=sys.stderr)
    findings = [finding for name, part in OTHER_COSTS.items() if name in parts for finding in part(harness)]
    if "threads" in parts:
        findings += rates.threads(harness, workloads or COMPARED)
    if "growth" in parts:
        findings += sizes.growth(harness)
    if findings:
        print_table("Other costs", "what | measured", findings)
    if "live" in parts:
        costs.live(harness)
    if "sizes" in parts:
        sizes.sizes(harness)

    if harness.faults:
        sys.exit("\n".join(f"error: {fault}" for fault in harness.faults))


if __name__ == "__main__":
    main()
