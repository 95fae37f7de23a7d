#!/usr/bin/env python3
"""Minimises the Branin function with BoTorch's own acquisition functions, on the posterior of a small network.

python bayesian_optimisation.py
"""

from __future__ import annotations

import sys
import warnings
from typing import Any

import torch
from botorch.acquisition import LogExpectedImprovement, qLogExpectedImprovement
from botorch.models.model import Model
from botorch.optim import optimize_acqf
from botorch.posteriors import GPyTorchPosterior
from botorch.test_functions import Branin
from gpytorch.distributions import MultivariateNormal
from laplace_cpp import Laplace, LaplaceWarning
from torch import Tensor, nn

BRANIN = Branin()
BOUNDS = torch.tensor([[0.0, 0.0], [1.0, 1.0]], dtype=torch.float64)
FIRST_POINTS, ROUNDS = 10, 14


def branin(x: Tensor) -> Tensor:
    """On the unit square. Its least value is 0.398."""
    low, high = BRANIN.bounds
    return BRANIN(low + x * (high - low))


class LaplaceSurrogate(Model):
    """A network that is trained on the points so far, with a posterior over all its weights."""

    num_outputs = 1

    def __init__(self, x: Tensor, y: Tensor) -> None:
        super().__init__()
        network = nn.Sequential(nn.Linear(2, 24), nn.Tanh(), nn.Linear(24, 24), nn.Tanh(), nn.Linear(24, 1)).double()
        optimizer = torch.optim.Adam(network.parameters(), 0.02, weight_decay=1e-5)
        for _ in range(500):
            optimizer.zero_grad()
            nn.functional.mse_loss(network(x), y).backward()
            optimizer.step()
        self.laplace = Laplace(network, "regression", "all", "full", enable_backprop=True)
        self.laplace.fit((x, y))
        self.laplace.tune(sigma_noise=0.03)  # the function has no noise, but the network's fit is not exact

    def posterior(self, X: Tensor, *arguments: Any, **options: Any) -> GPyTorchPosterior:
        """BoTorch asks about many sets of q points at once, [..., q, 2], and needs each set's joint distribution."""
        sets, points = X[..., 0, 0].numel(), X.shape[-2]
        mean, joint = self.laplace(X.reshape(-1, 2), joint=True)
        covariances = joint.view(sets, points, sets, points).diagonal(dim1=0, dim2=2).permute(2, 0, 1)
        covariances = covariances + 1e-8 * torch.eye(points)
        return GPyTorchPosterior(
            MultivariateNormal(mean.view(X.shape[:-1]), covariances.reshape(*X.shape[:-1], points))
        )


def main() -> None:
    warnings.simplefilter("ignore", LaplaceWarning)
    torch.manual_seed(0)
    x = torch.rand(FIRST_POINTS, 2, dtype=torch.float64)
    for turn in range(ROUNDS):
        values = branin(x)
        rewards = ((values.mean() - values) / values.std()).unsqueeze(1)
        surrogate = LaplaceSurrogate(x, rewards)
        # One point by the closed form and two by draws, in turn.
        kind, count = (LogExpectedImprovement, 1) if turn % 2 else (qLogExpectedImprovement, 2)
        picked, _ = optimize_acqf(kind(surrogate, best_f=rewards.max()), BOUNDS, count, num_restarts=4, raw_samples=64)
        x = torch.cat([x, picked])

    found = branin(x).min().item()
    by_chance = branin(torch.rand(1000, len(x), 2, dtype=torch.float64)).min(1).values.median().item()
    print(f"best of {len(x)} points: {found:.3f}; of as many random points: {by_chance:.3f}; the optimum: 0.398")
    if found >= by_chance:
        sys.exit("the search did no better than chance")


if __name__ == "__main__":
    main()
