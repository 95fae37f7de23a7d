"""The Gaussian over the weights themselves."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ._messages import InputError
from ._posterior import seed_from
from ._tuning import TunablePosterior


class PrecisionOperator:
    """A posterior precision P that is kept in factors, as `kron` is. It follows the posterior's current prior."""

    def __init__(self, posterior: WeightPosterior) -> None:
        self._posterior = posterior

    def to_matrix(self, exponent: float = 1) -> Tensor:
        """P, or with the exponent -1 the covariance."""
        return self._posterior._matrix(is_inverse(exponent))

    def diag(self, exponent: float = 1) -> Tensor:
        return self._posterior._diagonal(is_inverse(exponent))

    def logdet(self) -> Tensor:
        return self._posterior.log_det_posterior_precision

    def bmm(self, vectors: Tensor, exponent: float = -1) -> Tensor:
        """Multiplies each of `vectors` [..., n_params] by the covariance, or with the exponent 1 by P."""
        posterior, rows = self._posterior, vectors.reshape(-1, vectors.shape[-1])
        return posterior._ready().precision_times(posterior._run, rows, is_inverse(exponent)).view(vectors.shape)


def is_inverse(exponent: float) -> bool:
    if exponent not in (1, -1):
        raise InputError(f"the exponent is {exponent}; give 1 or -1, or use sample for draws")
    return exponent < 0


class WeightPosterior(TunablePosterior):
    """Vectors over the weights hold the chosen ones, flattened in the order of the network's parameters."""

    @property
    def mean(self) -> Tensor:
        """The trained values of the chosen weights."""
        return self._fitted().weights(self._run)

    @property
    def n_params(self) -> int:
        return self._n_chosen

    def sample(self, n_samples: int = 100, generator: torch.Generator | None = None) -> Tensor:
        """Draws of the weights: [n_samples, n_params]."""
        return self._ready().sample_weights(self._run, n_samples, seed_from(generator))

    def log_prob(self, value: Tensor, normalized: bool = True) -> Tensor:
        """The posterior's log density at `value` [..., n_params]. Autograd can differentiate it."""
        engine = self._ready()
        density = engine.log_density(self._run, self._in_engine_order(value))
        if not normalized:
            density = density - engine.log_density(self._run, engine.weights(self._run))
        return density.to(value.dtype)

    def square_norm(self, value: Tensor) -> Tensor:
        """The squared distance of `value` from the mean, in the metric of the posterior precision."""
        return -2 * self.log_prob(value, normalized=False)

    @property
    def log_det_posterior_precision(self) -> Tensor:
        return self._like_weights(torch.tensor(self._ready().log_det(self._run), dtype=torch.float64))

    @property
    def prior_precision_diag(self) -> Tensor:
        """The prior precision of each chosen weight."""
        precision = self.prior_precision
        if len(precision) in (1, self._n_chosen):
            return precision.expand(self._n_chosen)
        counts = [parameter["chosen"] for parameter in self._counts()["parameters"] if parameter["chosen"]]
        return self._in_user_order(precision.repeat_interleave(torch.tensor(counts, device=precision.device)))

    @property
    def posterior_precision(self) -> Any:
        """A matrix for `full`; a vector for `diag`; ((eigenvectors, eigenvalues), prior_precision_diag) for `lowrank`;
        and otherwise a PrecisionOperator."""
        structure = self._counts()["structure"]
        if structure == "lowrank":
            vectors, values = self._ready().kept_eigenpairs(self._run)
            return (self._in_user_order(vectors.T).T, values), self.prior_precision_diag
        if structure == "diag":
            return self._diagonal(inverse=False)
        return self._matrix(inverse=False) if structure == "full" else PrecisionOperator(self)

    @property
    def posterior_covariance(self) -> Tensor:
        """The covariance of the chosen weights, as a whole matrix."""
        return self._matrix(inverse=True)

    @property
    def posterior_variance(self) -> Tensor:
        """The variance of each chosen weight."""
        return self._diagonal(inverse=True)

    def _matrix(self, inverse: bool) -> Tensor:
        return self._in_user_order(self._in_user_order(self._ready().precision_matrix(self._run, inverse)).T)

    def _diagonal(self, inverse: bool) -> Tensor:
        return self._in_user_order(self._ready().precision_diagonal(self._run, inverse))
