"""A fit under torchrun. This file is also the script that each process runs."""

import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
from dense import assert_close, problem
from laplace_cpp import InputError, Laplace, LaplaceWarning
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def test_two_processes_fit_as_one():
    launcher = [sys.executable, "-B", "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    result = subprocess.run([*launcher, "--nproc-per-node=2", __file__], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("agreed") == 2


def fit_in_this_process():
    dist.init_process_group("gloo")
    case = problem("classification")
    rows = TensorDataset(case.x, case.y)
    for structure in ("kron", "diag", "full", "ekfac", "lowrank"):
        together, alone = (
            Laplace(model, "classification", "all", structure)
            for model in (DistributedDataParallel(case.model), case.model)
        )
        together.fit(DataLoader(rows, batch_size=3, sampler=DistributedSampler(rows)))
        alone.fit(case.loader, distributed=False)
        assert together.n_data == 20
        assert_close(together(case.new), alone(case.new), 1e-6)

    torch.manual_seed(dist.get_rank())
    with pytest.raises(InputError, match="same rows"):
        together.fit(DataLoader(rows, batch_size=3, shuffle=True))
    odd = TensorDataset(case.x[:19], case.y[:19])
    with pytest.warns(LaplaceWarning, match="repeats 1 of the rows"):
        together.fit(DataLoader(odd, batch_size=3, sampler=DistributedSampler(odd)))
    dist.destroy_process_group()
    print("agreed")


if __name__ == "__main__":
    fit_in_this_process()
