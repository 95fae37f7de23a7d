#!/usr/bin/env python3
"""Calibrates an overfitted classifier of Fashion-MNIST, saves it, and predicts from the archive alone.

python calibrate.py --folder build/calibrate
"""

from __future__ import annotations

import argparse
import gzip
import sys
from pathlib import Path

import laplace_cpp
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


def read(name: str, header_bytes: int) -> Tensor:
    return torch.frombuffer(
        bytearray(gzip.decompress((FASHION_MNIST / name).read_bytes())[header_bytes:]), dtype=torch.uint8
    )


def trained_network(loader: DataLoader) -> nn.Module:
    model = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 10))
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    for _ in range(60):
        for x, y in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path, default=Path("build/calibrate"), help="keeps the archive and the report")
    folder: Path = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    x = read("t10k-images-idx3-ubyte.gz", 16).view(-1, 784) / 255
    y = read("t10k-labels-idx1-ubyte.gz", 8).long()
    train_loader = DataLoader(TensorDataset(x[:3000], y[:3000]), batch_size=100, shuffle=True)
    held_out, test = (x[3000:4000], y[3000:4000]), (x[4000:], y[4000:])
    model = trained_network(train_loader)

    la = laplace_cpp.Laplace(model, "classification", subset_of_weights="last_layer", hessian_structure="kron")
    la.fit(train_loader)
    la.optimize_prior_precision()
    by_evidence = la.evaluate(test)
    la.tune(held_out)
    la.save(folder / "net.laplace")

    by_held_out = laplace_cpp.load(folder / "net.laplace").evaluate(test)
    by_held_out.save_report(folder / "report.html")
    rows = {"network": by_evidence.network, "evidence": by_evidence.laplace, "held-out": by_held_out.laplace}
    for name, scores in rows.items():
        print(f"{name:9}", ", ".join(f"{score} {scores[score]:.3f}" for score in ("nll", "accuracy", "ece")))
    if by_evidence.posterior_is_worse or by_held_out.posterior_is_worse:
        sys.exit("a posterior is worse than the plain network")


if __name__ == "__main__":
    main()
