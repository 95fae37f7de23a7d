"""Small problems, and their posteriors by the slow and obvious way: whole Jacobians and matrices, in float64."""

import math
from dataclasses import dataclass

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

CELLS = [
    ("all", "full"), ("all", "kron"), ("all", "diag"), ("all", "lowrank"), ("all", "gp"), ("all", "ekfac"),
    ("last_layer", "full"), ("last_layer", "kron"), ("last_layer", "diag"), ("last_layer", "gp"),
    ("subnetwork", "full"), ("subnetwork", "diag"), ("all", "sampled"),
]  # fmt: skip
INDICES = torch.tensor([30, 2, 17, 5, 26, 11])


@dataclass
class Problem:
    model: nn.Module
    likelihood: str
    x: torch.Tensor
    y: torch.Tensor
    new: torch.Tensor

    @property
    def loader(self):
        return DataLoader(TensorDataset(self.x, self.y), batch_size=7)


def problem(likelihood="regression", rows=20):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Dropout(0.3), nn.Linear(4, 3)).double()
    x, new = torch.randn(rows, 3).double(), torch.randn(5, 3).double()
    y = torch.randn(rows, 3).double() if likelihood == "regression" else torch.randint(3, (rows,))
    return Problem(model, likelihood, x, y, new)


def options_for(weights, structure):
    options = {"subnetwork_indices": INDICES} if weights == "subnetwork" else {}
    return options | {"gp": {"n_subset": 20}, "lowrank": {"rank": 31}}.get(structure, {})


def jacobian(model, x, call=None, create_graph=False):
    """The outputs [N, C] and their Jacobian [N, C, P] in the trainable weights. `call` runs the model on one row."""
    was_training = model.training
    model.eval()
    weights = [parameter for parameter in model.parameters() if parameter.requires_grad]
    outputs = torch.cat([call(row) if call else model(x[row : row + 1]) for row in range(len(x))])
    options = {"retain_graph": True, "create_graph": create_graph, "materialize_grads": True}
    rows = [
        torch.cat([part.flatten() for part in torch.autograd.grad(value, weights, **options)])
        for value in outputs.flatten()
    ]
    model.train(was_training)
    return outputs.detach(), torch.stack(rows).view(*outputs.shape, -1)


def gauss_newton(outputs, jacobians, likelihood):
    if likelihood == "regression":
        return torch.einsum("ncp,ncq->pq", jacobians, jacobians)
    probs = outputs.softmax(-1)
    curvature = probs.diag_embed() - probs[:, :, None] * probs[:, None]
    return torch.einsum("ncp,ncd,ndq->pq", jacobians, curvature, jacobians)


def chosen_columns(weights):
    return {"all": torch.arange(31), "last_layer": torch.arange(16, 31), "subnetwork": INDICES}[weights]


def curvature(case, weights="all", structure="full"):
    outputs, jacobians = jacobian(case.model, case.x)
    matrix = gauss_newton(outputs, jacobians[..., chosen_columns(weights)], case.likelihood)
    return matrix.diag().diag() if structure == "diag" else matrix


def evidence(case, matrix, weights, prior, sigma, temperature=1.0, mean=0.0):
    """`prior` has a precision for each weight."""
    outputs, _ = jacobian(case.model, case.x)
    if case.likelihood == "regression":
        normaliser = case.y.numel() * torch.log(sigma * math.sqrt(2 * math.pi))
        loss = (outputs - case.y).square().sum() / (2 * sigma**2) + normaliser
    else:
        loss = nn.functional.cross_entropy(outputs, case.y, reduction="sum")
    theta = nn.utils.parameters_to_vector(case.model.parameters()).detach()[chosen_columns(weights)]
    log_det = torch.logdet(matrix / (sigma**2 * temperature) + prior.diag()) - prior.log().sum()
    return -loss / temperature - (log_det + (prior * (theta - mean).square()).sum()) / 2


def diagonal_variances(model, fitted, new):
    """Of a regression under a unit prior and noise. `fitted` and `new` each hold jacobian's arguments."""
    precision = jacobian(model, *fitted)[1].square().sum((0, 1)) + 1
    return (jacobian(model, *new)[1].square() / precision).sum(-1)


def assert_close(found, wanted, tolerance=1e-7):
    assert found.shape == wanted.shape
    assert (found - wanted).norm() <= tolerance * wanted.norm()
