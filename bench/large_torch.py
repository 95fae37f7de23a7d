"""What a job of large_jobs.py needs from PyTorch. Each command prints its results as JSON, the last line the fullest.

python large_torch.py export FOLDER      writes the network, and times its plain forward pass
python large_torch.py rows FOLDER N...   writes N random rows as N.safetensors
python large_torch.py peer FOLDER NAME   times laplace-torch with that back end
"""

from __future__ import annotations

import json
import sys
import warnings
from pathlib import Path

import laplace
import torch
from large_jobs import LARGE_JOBS, LargeJob
from large_networks import LARGE_NETWORKS, ChannelsLast, random_rows
from peer import timed
from prepare import export
from safetensors.torch import save_file
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


@torch.no_grad()
def forward_seconds(job: LargeJob, network: nn.Module) -> float:
    """For one example, at the best batch size up to 64."""
    best = float("inf")
    for rows in (1, 4, 16, 64):
        x = random_rows(job, rows)[0]
        seconds = min(timed(lambda x=x: network(x)) for _ in range(4))  # type: ignore[misc]
        best = min(best, seconds / rows)
        if seconds > 0.15:
            break
    return best


def time_peer(job: LargeJob, network: nn.Module, backend: str) -> None:
    """It gets an easier job: weights that it has no factors for are frozen, and many outputs get one sampled label."""
    for layer in network.modules():
        if not (isinstance(layer, nn.Linear) or (isinstance(layer, nn.Conv2d) and layer.groups == 1)):
            for weight in layer.parameters(recurse=False):
                weight.requires_grad = False
    batch = 16 if job.has_exact else 4
    x, y = random_rows(job, 4 * batch)
    if len(job.label_shape) > 1:  # it takes the classes on the last axis alone
        network, y = nn.Sequential(network, ChannelsLast()), y.flatten(1)
    posterior = laplace.Laplace(
        network,
        "classification" if job.classes else "regression",
        subset_of_weights=job.weights.replace("-", "_"),
        hessian_structure="kron",
        backend=getattr(laplace.curvature, backend),
        backend_kwargs={"stochastic": not job.has_exact},
    )
    # The time in each batch's own call leaves out the factorisation at the end.
    batches, add_batch = [], posterior._curv_closure

    def timed_batch(*arguments: object, **keywords: object) -> object:
        results = []
        batches.append(timed(lambda: results.append(add_batch(*arguments, **keywords))))
        print(json.dumps({"fit": min(batches) / batch}), flush=True)
        return results[0]

    posterior._curv_closure = timed_batch
    posterior.fit(DataLoader(TensorDataset(x, y), batch_size=batch))
    best = float("inf")
    for rows in (1, 4):
        seconds = timed(lambda rows=rows: posterior(x[:rows], diagonal_output=True))  # type: ignore[misc]
        best = min(best, seconds / rows)
        print(json.dumps({"fit": min(batches) / batch, "predict": best}), flush=True)
        if seconds > 3:
            break


def main(command: str, folder: Path, *words: str) -> None:
    job = LARGE_JOBS[folder.name]
    torch.manual_seed(0)
    if command == "rows":
        for count in words:
            save_file(dict(zip("xy", random_rows(job, int(count)), strict=True)), folder / f"{count}.safetensors")
        return
    network = LARGE_NETWORKS[job.name]().eval()
    if command == "peer":
        warnings.simplefilter("ignore")
        time_peer(job, network, *words)
        return
    export(network, random_rows(job, 2)[0], folder / "model.pt2")
    print(json.dumps({"seconds": forward_seconds(job, network)}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), *sys.argv[3:])
