"""What is measured. No torch here: the process that starts the measurements must stay small."""

from __future__ import annotations

from dataclasses import dataclass

# Both sides fit with these values, so that their variances can be compared.
PRIOR_PRECISION = 2.0
SIGMA_NOISE = 0.5
CHECKED_ROWS = 4
PREDICT_ROWS = 20_000  # how many of the data's rows a measurement of predict keeps in memory


@dataclass(frozen=True)
class Peer:
    """A back end of laplace-torch, and a batch size."""

    backend: str
    batch: int


@dataclass(frozen=True)
class Workload:
    name: str
    network: str
    data: str
    weights: str = "last-layer"
    structure: str = "kron"
    peer_fit: Peer = Peer("AsdlGGN", 512)
    peer_predict: Peer = Peer("CurvlinopsGGN", 64)
    likelihood: str = "classification"
    subnetwork: int = 1000
    saved_backend: str | None = None  # for the fit that is compared, where the fastest computes something else
    saved_rows: int = 256  # rows in the fit that is saved, compared and predicted from
    forward_rows: int = 1024  # the largest batch that is tried for a plain forward pass


def asdl(batch: int) -> Peer:
    return Peer("AsdlGGN", batch)


def backpack(batch: int) -> Peer:
    return Peer("BackPackGGN", batch)


def curvlinops(batch: int) -> Peer:
    return Peer("CurvlinopsGGN", batch)


# Each has the best back end and batch size that a search found for the peer: for fit, then for predict.
COMPARED = (
    Workload("mlp-kron", "mlp", "pixels", "all", "kron", asdl(2048), curvlinops(4)),
    Workload("mlp-diag", "mlp", "pixels", "all", "diag", backpack(1024), curvlinops(1)),
    Workload("mlp-subnet", "mlp", "pixels", "subnetwork", "full", backpack(32), backpack(32)),
    # BackPACK's factors for a convolution are another approximation. ASDL's and Curvlinops's are ours.
    Workload("lenet-kron", "lenet", "images", "all", "kron", backpack(64), asdl(4), saved_backend="AsdlGGN"),
    Workload("lenet-diag", "lenet", "images", "all", "diag", backpack(64), asdl(4)),
    Workload("lenet-last-full", "lenet", "images", "last-layer", "full", asdl(512), curvlinops(512)),
    Workload("head100-kron", "head100", "features512", "last-layer", "kron", backpack(128), curvlinops(1)),
    Workload(
        "head1000-kron", "head1000", "features2048", "last-layer", "kron", backpack(64), curvlinops(1), saved_rows=64
    ),
    Workload("regression-full", "regressor", "table", "all", "full", backpack(1024), backpack(16_384), "regression"),
)

# The default posterior, and the networks of the size checks.
OTHERS = (
    Workload("lenet-default", "trained-lenet", "images", saved_rows=4096),
    Workload("resnet18-default", "resnet18", "photos", saved_rows=16, forward_rows=16),
    Workload("head3100", "head3100", "features128"),
    Workload("million", "million", "features1000"),
)

WORKLOADS = {workload.name: workload for workload in COMPARED + OTHERS}
