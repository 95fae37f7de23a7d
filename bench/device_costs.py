"""What `--fast` costs on this host's GPU, or on its CPU if it has none, on the networks of real size.

python device_costs.py PROGRAM FOLDER [JOB...]

It needs PyTorch and NumPy alone. FOLDER keeps each finished job's row, so a run that was cut short goes on from there.
"""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy
import torch
from harness import figure, print_table
from large_jobs import LARGE_JOBS, LargeJob
from large_networks import LARGE_NETWORKS, random_rows

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FEW_ROWS = 8
FORWARD_SECONDS = 1.5  # of the longer run's rows
MOST_BYTES = 1 << 30  # of its inputs


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


@torch.no_grad()
def forward_seconds(job: LargeJob, network: torch.nn.Module) -> float:
    """For one example in float32, as the program computes, at the best batch size up to 256."""
    best = float("inf")
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        for rows in (4, 16, 64, 256):
            work = partial(network, random_rows(job, rows)[0].to(DEVICE))
            seconds = min(seconds_of(work) for _ in range(4))
            best = min(best, seconds / rows)
            if seconds > 0.05:
                break
    return best


def write_model_and_rows(job: LargeJob, folder: Path) -> tuple[float, int]:
    """Gives the seconds of a forward pass, and the rows of the longer run."""
    torch.manual_seed(0)
    network, example = LARGE_NETWORKS[job.name]().eval(), random_rows(job, 2)[0]
    program = torch.export.export(network, (example,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    torch.export.save(program, folder / "model.pt2")
    forward = forward_seconds(job, network.to(DEVICE))
    torch.cuda.empty_cache()
    many = FEW_ROWS + 1 + min(int(FORWARD_SECONDS / forward), MOST_BYTES // example[0].nbytes)
    for rows in (FEW_ROWS, many):
        x, y = random_rows(job, rows)
        numpy.savez(folder / f"{rows}.npz", x=x.numpy(), y=y.numpy())
    return forward, many


def measure(program: str, job: LargeJob, folder: Path) -> list[str]:
    """The slope between two runs of the program leaves out what does not grow with the rows."""
    forward, many = write_model_and_rows(job, folder)
    fit = f"fit --model model.pt2 --weights {job.weights} --prior-precision 100 --fast -o fitted.laplace --likelihood "
    fit += "classification" if job.classes else "regression"
    predict = "predict fitted.laplace -o predicted.safetensors"
    predict += " --no-mutual-information" * (job.classes > 0) + " --top 5" * (job.classes >= 1000)
    cells = [job.name, figure(forward * 1e3)]
    for command in (fit, predict):
        words = [program, *command.split(), "--quiet", "--device", DEVICE, "--data"]
        short, long = (
            seconds_of(partial(subprocess.run, [*words, f"{rows}.npz"], cwd=folder, check=True, capture_output=True))
            for rows in (FEW_ROWS, many)
        )
        cells += [figure((long - short) / (many - FEW_ROWS) / forward), f"{short:.1f}"]
    return cells


def main(program: str, work: str, *names: str) -> None:
    rows, failures = [], []
    for name in names or LARGE_JOBS:
        folder = Path(work) / name
        folder.mkdir(parents=True, exist_ok=True)
        finished = folder / f"{DEVICE}.row"
        try:
            if not finished.exists():
                finished.write_text("\n".join(measure(str(Path(program).resolve()), LARGE_JOBS[name], folder)))
            rows.append(finished.read_text().split("\n"))
        except subprocess.CalledProcessError as error:
            failures.append(f"{name}: {error.stderr.decode(errors='replace').strip()}")
        for data in folder.glob("*.npz"):
            data.unlink()
    device = torch.cuda.get_device_name() if DEVICE == "cuda" else "the CPU"
    header = f"job | a forward pass, ms | fit | {FEW_ROWS} rows, s | predict | {FEW_ROWS} rows, s"
    print_table(f"Forward passes for each example, on {device}", header, rows)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main(*sys.argv[1:])
