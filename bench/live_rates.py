"""A live module beside its exported file, and beside laplace-torch, all in this one process.

python live_rates.py [JOB or WORKLOAD...]

Each figure is the least processor time of several turns, on one thread, with random weights and rows.
"""

from __future__ import annotations

import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import laplace
import laplace_cpp
import torch
from harness import figure, print_table
from large_jobs import LARGE_JOBS, LargeJob
from large_networks import LARGE_NETWORKS, random_rows
from networks import NETWORKS
from torch.utils.data import DataLoader, TensorDataset
from workloads import COMPARED, Workload

EXAMPLE_SHAPES = {
    "pixels": (784,),
    "images": (1, 28, 28),
    "features512": (512,),
    "features2048": (2048,),
    "table": (8,),
}
FORWARD_SECONDS = 0.5  # of a large job's rows
SMALL_ROWS = 4096
MOST_PEER_OUTPUTS = 100  # beyond which laplace-torch's prediction does not fit in memory


def least_seconds(*works: Callable[[], object], turns: int = 3) -> list[float]:
    """The works take turns, so that a slow spell of the machine falls on all."""
    seconds = [float("inf")] * len(works)
    for _ in range(turns):
        for place, work in enumerate(works):
            start = time.process_time()
            work()
            seconds[place] = min(seconds[place], time.process_time() - start)
    return seconds


def loader_of(x: torch.Tensor, y: torch.Tensor, batch: int) -> DataLoader:
    slices = [slice(first, first + batch) for first in range(0, len(x), batch)]
    return DataLoader(TensorDataset(x, y), batch_size=None, sampler=slices)


def beside_export(job: LargeJob, folder: Path) -> list[str]:
    """A loaded archive is the exported network. An update is the only fit that it makes, so both sides make one."""
    network = LARGE_NETWORKS[job.name]().eval()
    few = random_rows(job, 8)
    with torch.no_grad():
        (forward,) = least_seconds(lambda: network(few[0]))
    x, y = random_rows(job, max(8, int(8 * FORWARD_SECONDS / forward)))
    likelihood = "classification" if job.classes else "regression"
    weights = job.weights.replace("-", "_")
    live = laplace_cpp.Laplace(network, likelihood, weights, fast=True, prior_precision=100, memory="4G")
    live.fit(few)
    live.save(folder / "net.laplace")
    loaded = laplace_cpp.load(folder / "net.laplace", memory="4G")
    options: dict[str, Any] = {"top": 5} if job.classes >= 1000 else {}
    predicts = least_seconds(*(lambda own=own: own.predict(x, **options) for own in (live, loaded)))
    fits = least_seconds(*(lambda own=own: own.update((x, y)) for own in (live, loaded)), turns=2)
    return [job.name, str(len(x)), f"{fits[0] / fits[1]:.2f}", f"{predicts[0] / predicts[1]:.2f}"]


def beside_peer(workload: Workload) -> list[str]:
    network = NETWORKS[workload.network]().eval()
    x = torch.randn(SMALL_ROWS, *EXAMPLE_SHAPES[workload.data])
    output = network(x).detach()
    y = output + 0.5 * torch.randn_like(output) if workload.likelihood == "regression" else output.argmax(1)
    options: dict[str, Any] = {}
    if workload.weights == "subnetwork":
        options["subnetwork_indices"] = laplace_cpp.utils.LargestMagnitudeSubnetMask(
            network, workload.subnetwork
        ).select()
    kind = workload.likelihood, workload.weights.replace("-", "_"), workload.structure
    ours = laplace_cpp.Laplace(network, *kind, **options)
    fitter, predictor = (
        laplace.Laplace(network, *kind, backend=getattr(laplace.curvature, best.backend), **options)
        for best in (workload.peer_fit, workload.peer_predict)
    )
    has_few_outputs = output.shape[1] <= MOST_PEER_OUTPUTS
    rows = SMALL_ROWS if has_few_outputs and workload.weights != "subnetwork" else 128
    loader = loader_of(x[:rows], y[:rows], workload.peer_fit.batch)
    fits = least_seconds(lambda: ours.fit(loader), lambda: fitter.fit(loader), turns=2)
    cells = [workload.name, figure(fits[1] / fits[0])]
    if not has_few_outputs:
        return [*cells, "fails"]
    predictor.fit(loader_of(x[:64], y[:64], 64))
    batch = x[: workload.peer_predict.batch]
    predicts = least_seconds(*(lambda own=own: own(batch, diagonal_output=True) for own in (ours, predictor)))
    return [*cells, figure(predicts[1] / predicts[0])]


def main(*names: str) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        rows = [beside_export(job, Path(folder)) for job in LARGE_JOBS.values() if job.name in names or not names]
    print_table("Time of a live module over its export's, with --fast", "network | rows | fit | predict", rows)
    rows = [beside_peer(workload) for workload in COMPARED if workload.name in names or not names]
    print_table("Time of laplace-torch over laplace_cpp's, for the same call", "workload | fit | predict", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
