#!/usr/bin/env python3
"""Learns a reward from preferences, and uses its error bars to choose among candidates that it knows little about.

    python reward.py --laplace build/bin/laplace

The data are generated, so the true reward is known. More of each feature is better up to a point, but the preferences
cover only items that stop short of it. The candidates go beyond it, as a policy's outputs do when it is optimised.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path

import torch
from export import export, write_data
from safetensors.torch import load_file
from torch import Tensor, nn

FEATURES = 4
CAUTION = 2  # how many standard deviations to take off a reward


def true_reward(items: Tensor) -> Tensor:
    return (2 * items - (items.abs() - 1.5).relu().square() * 6).sum(-1)


def preferences(count: int) -> tuple[Tensor, Tensor]:
    """Pairs [count, 2, FEATURES], and which item of each a noisy judge prefers."""
    pairs = 0.5 * torch.randn(count, 2, FEATURES)
    return pairs, torch.distributions.Categorical(logits=true_reward(pairs)).sample()


def train(pairs: Tensor, preferred: Tensor) -> nn.Module:
    """The network scores one item. Nothing in it knows of pairs."""
    network = nn.Sequential(nn.Linear(FEATURES, 32), nn.ReLU(), nn.Linear(32, 1))
    optimizer = torch.optim.Adam(network.parameters(), 0.01, weight_decay=1 / len(pairs))
    for _ in range(300):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(pairs).squeeze(-1), preferred).backward()
        optimizer.step()
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--laplace", type=Path, default=Path("build/bin/laplace"), help="the program")
    parser.add_argument("--folder", type=Path, default=Path("build/reward"), help="keeps the files")
    arguments = parser.parse_args()
    folder: Path = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)

    def laplace(command: str) -> None:
        subprocess.run([arguments.laplace.resolve(), *command.split()], cwd=folder, check=True)

    torch.manual_seed(0)
    pairs, preferred = preferences(300)
    candidates = 1.2 * torch.randn(200, 64, FEATURES)  # 200 choices, each among 64 items
    export(train(pairs, preferred), pairs[:, 0], folder / "reward.pt2")
    write_data([(pairs, preferred)], folder / "train.safetensors")
    write_data([preferences(2000)], folder / "test.safetensors")
    write_data([(candidates.flatten(0, 1),)], folder / "items.safetensors")

    laplace("fit --model reward.pt2 --data train.safetensors --likelihood reward --weights all -o reward.laplace")
    laplace("evaluate reward.laplace --data test.safetensors")
    laplace("predict reward.laplace --data items.safetensors -o rewards.safetensors")

    rewards = load_file(folder / "rewards.safetensors")
    mean, variance = (rewards[field].view(candidates.shape[:2]) for field in ("mean", "variance"))
    plain, cautious = (
        float(true_reward(candidates).gather(1, score.argmax(1, keepdim=True)).mean())
        for score in (mean, mean - CAUTION * variance.sqrt())
    )
    print(
        f"true reward of the best of 64: {plain:.2f} by the mean, {cautious:.2f} by the mean less {CAUTION} deviations"
    )
    if cautious <= plain:
        sys.exit("the error bars did not help")


if __name__ == "__main__":
    main()
