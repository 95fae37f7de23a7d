"""Run by check.sh in a fresh environment: fits a line, and leaves line.laplace and line.csv as consumer.cpp does."""

import laplace_cpp
import torch

torch.manual_seed(0)
model, x = torch.nn.Linear(3, 1).double(), torch.randn(40, 3).double()
y = model(x).detach() + 0.5 * torch.randn(40, 1)
la = laplace_cpp.Laplace(model, "regression", prior_precision=2, sigma_noise=0.5)
la.fit((x, y))
la.save("line.laplace")

# The weight and the bias are blocks of their own.
exact = (x @ (x.T @ x / 0.25 + 2 * torch.eye(3)).inverse() * x).sum(1, keepdim=True) + 1 / (40 / 0.25 + 2)
torch.testing.assert_close(laplace_cpp.load("line.laplace")(x, diagonal_output=True)[1], exact)
with open("line.csv", "w") as file:
    rows = [",".join(map(repr, row)) for row in torch.cat([x, y, exact], 1).tolist()]
    print("a,b,c,y,exact", *rows, sep="\n", file=file)
