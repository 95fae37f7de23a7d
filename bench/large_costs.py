"""What error bars cost on networks of real size, in plain PyTorch forward passes for each example. One thread each."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import (
    HERE,
    PEER_MEMORY,
    Finished,
    Harness,
    figure,
    launch,
    peer_failure,
    print_table,
    result_of,
    succeeded,
)
from large_jobs import LargeJob
from rates import STAGES

PEER_BACKENDS = "AsdlGGN", "CurvlinopsGGN"
ENSEMBLE_MEMBERS = 5
FEW_ROWS = 4


@dataclass(frozen=True)
class Cost:
    forward_passes: float
    start_seconds: float
    peak_mib: float


def with_torch(*words: object, memory: int | None = None) -> Finished:
    return launch([sys.executable, HERE / "large_torch.py", *words], threads=1, memory=memory)


def our_costs(harness: Harness, job: LargeJob, folder: Path, forward: float, fast: bool) -> list[Cost]:
    """The slope between two runs of the program leaves out what does not grow with the rows."""
    rough_passes = 3 if fast else 20
    seconds = 1 if harness.quick else 8 if job.classes < 1000 else 24  # a long start needs a long run beside it
    many = FEW_ROWS + math.ceil(seconds / (rough_passes * forward))
    succeeded(with_torch("rows", folder, FEW_ROWS, many), "writing rows for", job.name)
    archive = folder / "fitted.laplace"
    fit = ["fit", "--model", folder / "model.pt2", "--weights", job.weights, "--prior-precision", 100, "-o", archive]
    fit += ["--likelihood", "classification" if job.classes else "regression", *["--fast"] * fast]
    predict = ["predict", archive, "-o", folder / "predicted.safetensors"]
    predict += ["--no-mutual-information"] * (job.classes > 0) + ["--top", 5] * (job.classes >= 1000)
    costs = []
    for command in (fit, predict):
        short, long = (
            harness.cli(*command, "--data", folder / f"{rows}.safetensors", "--threads", 1, "--memory", "4G")
            for rows in (FEW_ROWS, many)
        )
        each = (long.seconds - short.seconds) / (many - FEW_ROWS)
        costs.append(Cost(each / forward, short.seconds - FEW_ROWS * each, long.peak_mib))
    return costs


def peer_costs(harness: Harness, job: LargeJob, folder: Path, forward: float) -> list[str]:
    """For each stage, the better of its back ends, or how the last one failed."""
    stored = folder / "peer.json"
    if not (harness.ours_only and stored.exists()):
        runs = [with_torch("peer", folder, backend, memory=PEER_MEMORY) for backend in PEER_BACKENDS]
        found = [result_of(run) for run in runs if run.output]
        best = {stage: min((run[stage] for run in found if stage in run), default=None) for stage in STAGES}
        stored.write_text(json.dumps(best | {"failure": runs[-1].failure()}))
    best = json.loads(stored.read_text())
    return [
        figure(best[stage] / forward) + job.peer_remark if best[stage] else peer_failure(best["failure"])
        for stage in STAGES
    ]


def compare(harness: Harness, jobs: Sequence[LargeJob]) -> None:
    rows, starts = [], []
    for job in jobs:
        print(f"==> {job.name}", file=sys.stderr)
        folder = harness.work / "large" / job.name
        folder.mkdir(parents=True, exist_ok=True)
        forward = result_of(succeeded(with_torch("export", folder), "exporting", job.name))["seconds"]
        fast = our_costs(harness, job, folder, forward, fast=True)
        exact = our_costs(harness, job, folder, forward, fast=False) if job.has_exact else []
        peer = peer_costs(harness, job, folder, forward)
        row, start = [f"`{job.name}`: {job.description}", figure(forward * 1e3)], [f"`{job.name}`"]
        for index, ours in enumerate(fast):
            row += [
                f"**{figure(ours.forward_passes)}**",
                figure(exact[index].forward_passes) if exact else "",
                peer[index],
            ]
            start += [f"{ours.start_seconds:.1f}", f"{ours.peak_mib:,.0f}"]
        rows.append(row)
        starts.append(start)
    header = " | ".join(
        ["network | forward pass, ms", *(f"{stage}: `--fast` | exact | laplace-torch" for stage in STAGES)]
    )
    print_table(
        f"Large networks: forward passes for each example. An ensemble predicts in {ENSEMBLE_MEMBERS}", header, rows
    )
    header = " | ".join(["network", *(f"{stage}: start-up, s | peak MiB" for stage in STAGES)])
    print_table("Their start-up and memory with `--fast`", header, starts)
