"""The nine workloads beside the peer, and on one thread beside two."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Sequence

from chart import Bar
from flops import useful_flops
from harness import Finding, Harness, Result, figure, peer_failure, print_table
from workloads import Workload

STAGES = "fit", "predict"
TOLERANCE = 1e-3  # relative, for each variance


def measure_ours(harness: Harness, workload: Workload, stage: str) -> Result:
    if stage == "predict":
        harness.archive(workload.name)
    return harness.ours(stage, workload.name)


def disagreement(ours: Result, peers: Sequence[Result]) -> float:
    """The largest relative difference between variances. The peer may give only each row's first few."""
    differences = [
        math.inf if mine is None else abs(mine / theirs - 1)
        for peer in peers
        if "variance" in peer
        for my_row, their_row in zip(ours["variance"], peer["variance"], strict=True)
        for mine, theirs in zip(my_row[: len(their_row)], their_row, strict=True)
    ]
    return max(differences) if differences and all(map(math.isfinite, differences)) else math.inf


def beside_peer(ours: Result, peer: Result, utilisation: float) -> list[str]:
    """A workload's cells after its name."""
    if "failure" in peer:
        rate, ratio, peak = peer_failure(peer["failure"]), "", ""
    else:
        rate, ratio, peak = figure(peer["rate"]), figure(ours["rate"] / peer["rate"]), f"{peer['peak_mib']:,.0f}"
    return [figure(ours["rate"]), rate, ratio, f"{utilisation:.0%}", f"{ours['peak_mib']:,.0f}", peak]


def compare(harness: Harness, workloads: Sequence[Workload]) -> list[Bar]:
    products = harness.ours("matmul")
    best_rate = max(products["ours"], products["libtorch"])
    rows: dict[str, list[list[str]]] = {stage: [] for stage in STAGES}
    agreement, bars = [], []
    for workload in workloads:
        print(f"==> {workload.name}", file=sys.stderr)
        layers = json.loads((harness.work / workload.name / "job.json").read_text())["layers"]
        peers = []
        for stage, best in zip(STAGES, (workload.peer_fit, workload.peer_predict), strict=True):
            batch = min(best.batch, 256) if harness.quick else best.batch
            ours, peer = measure_ours(harness, workload, stage), harness.peer(stage, workload.name, "--batch", batch)
            peers.append(peer)
            utilisation = ours["rate"] * useful_flops(workload, layers, stage) / best_rate
            rows[stage].append([workload.name, *beside_peer(ours, peer, utilisation)])
            bars.append(Bar(workload.name, stage, ours["rate"] / peer["rate"] if "rate" in peer else None))
        difference = disagreement(ours, peers)
        agreement.append([workload.name, workload.saved_rows, f"{difference:.1e}", f"{TOLERANCE:.0e}"])
        if difference > TOLERANCE:
            harness.faults.append(f"{workload.name}: the variances differ from laplace-torch's, or it gave none")

    print(f"\nMatrix products: {products['ours'] / 1e9:.0f} GFLOP/s by linalg::matmul,", end=" ")
    print(f"{products['libtorch'] / 1e9:.0f} by LibTorch. Utilisation is measured against the higher.")
    for stage in STAGES:
        header = f"{stage} | laplace | laplace-torch | ratio | utilisation | peak MiB: laplace | laplace-torch"
        print_table(f"{stage.capitalize()}: examples a second", header, rows[stage])
    print_table("Agreement of variances", "workload | rows fitted | largest relative difference | tolerance", agreement)
    return bars


def threads(harness: Harness, workloads: Sequence[Workload]) -> list[Finding]:
    """Prints each workload's speed-up, and gives their range."""
    rows, ratios = [], []
    for workload in workloads:
        harness.archive(workload.name)
        found = harness.ours("threads", workload.name)
        cells = [workload.name]
        for stage in STAGES:
            one, two, ratio = (found[stage][key] for key in ("first", "second", "ratio"))
            cells += [figure(one), figure(two), f"{ratio:.2f}"]
            ratios.append(ratio)
        rows.append(cells)
    header = " | ".join(["workload", *(f"{stage}: 1 thread | 2 threads | ratio" for stage in STAGES)])
    print_table("Threads: examples a second", header, rows)
    what = f"speed-up from a second thread, on the {len(ratios)} rates above"
    return [(what, f"{min(ratios):.2f} to {max(ratios):.2f}")]
