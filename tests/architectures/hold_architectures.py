"""Holds the program against plain autograd on stock architectures, and prints the table in docs/architectures.md.

    python hold_architectures.py PROGRAM FOLDER [NAME...]

Exports and references are kept in FOLDER, so a second run takes only the program's time.
"""

import json
import subprocess
import sys
import warnings
from pathlib import Path

import torch
from catalogue import ARCHITECTURES, OUTPUTS
from safetensors.torch import load_file, save_file
from torch import nn

FIT_ROWS, NEW_ROWS = 4, 3
# Mixtures of experts have no float64 kernel, and many other networks round to float32 in a norm or a softmax.
TOLERANCE = 1e-4


def built(architecture):
    """In float64 if it can be, with every weight off its starting value, which is often 0 or 1."""
    torch.manual_seed(0)
    model = architecture.build().to(torch.float32 if architecture.has_experts else torch.float64)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
        for norm in model.modules():
            if isinstance(norm, nn.modules.batchnorm._BatchNorm):
                norm.momentum = 0.5
        for _ in range(4 if any(isinstance(part, nn.BatchNorm2d) for part in model.modules()) else 0):
            model.train()(*architecture.inputs(8).values())
    return model.eval()


def squared_gradients(model, inputs):
    """For each output of each row, run alone: its value, and the square of its gradient in each parameter."""
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    for row in zip(*(values.split(1) for values in inputs.values()), strict=True):
        for value in model(*row)[0]:
            gradients = torch.autograd.grad(value, list(trained.values()), retain_graph=True, materialize_grads=True)
            yield value.detach(), {name: gradient.square() for name, gradient in zip(trained, gradients, strict=True)}


def reference(model, fitted, new):
    """The outputs for `new`, and each parameter's share of their variances under a diagonal posterior."""
    precision = {}
    for _, squares in squared_gradients(model, fitted):
        precision = {name: precision.get(name, 1) + values for name, values in squares.items()}
    columns = {"mean": [], **{name: [] for name in precision}}
    for value, squares in squared_gradients(model, new):
        columns["mean"].append(value)
        for name, values in squares.items():
            columns[name].append((values / precision[name]).sum())
    return {name: torch.stack(values).view(NEW_ROWS, OUTPUTS).double() for name, values in columns.items()}


def prepare(architecture, folder):
    model, fitted, new = built(architecture), architecture.inputs(FIT_ROWS), architecture.inputs(NEW_ROWS)
    batches = tuple({0: torch.export.Dim.DYNAMIC} for _ in new)
    program = torch.export.export(model, tuple(new.values()), dynamic_shapes=batches)
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(program, folder / "net.pt2")
    save_file({**fitted, "y": torch.zeros(FIT_ROWS, OUTPUTS)}, folder / "fit.safetensors")
    save_file(new, folder / "new.safetensors")
    save_file(reference(model, fitted, new), folder / "reference.safetensors")


def run(program, folder, line):
    result = subprocess.run([program, *line.split()], cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(result.stderr.strip().splitlines()[-1])
    return result


def largest_error(program, folder, weights):
    """Also gives what inspect says of the fit."""
    run(
        program, folder,
        f"fit --model net.pt2 --data fit.safetensors --likelihood regression --weights {weights} --structure diag "
        "--prior-precision 1 --sigma-noise 1 --threads 1 -o fit.laplace",
    )  # fmt: skip
    run(program, folder, "predict fit.laplace --data new.safetensors --threads 1 -o found.safetensors")
    summary = json.loads(run(program, folder, "inspect fit.laplace --json").stdout)
    found, shares = load_file(folder / "found.safetensors"), load_file(folder / "reference.safetensors")
    mean = shares.pop("mean")
    chosen = [parameter["name"] for parameter in summary["parameters"] if parameter["chosen"]]
    variance = sum(shares.values() if weights == "all" else (shares[name] for name in chosen))
    pairs = (found["mean"], mean), (found["variance"], variance)
    return max(float((actual - wanted).norm() / wanted.norm()) for actual, wanted in pairs), summary


def table_row(program, architecture, folder):
    """The row's cells, and whether both errors are within the tolerance."""
    if not (folder / "reference.safetensors").exists():
        prepare(architecture, folder)
    last_error, _ = largest_error(program, folder, "last-layer")
    error, summary = largest_error(program, folder, "all")
    runs_alone = any("runs alone" in message["text"] for message in summary["messages"])
    rows = "one at a time" if runs_alone else "gradients one at a time" if summary["batches"] > 1 else "in batches"
    cells = [f"{summary['n_weights']:,}", f"{last_error:.0e}", f"{error:.0e}", rows]
    return cells, max(last_error, error) <= TOLERANCE


def main():
    warnings.simplefilter("ignore")
    program, root, *names = sys.argv[1:]
    failures = []
    print("| library | architecture | weights | error: last layer | error: all weights | rows run |")
    print("|---|---|---|---|---|---|")
    chosen = [architecture for architecture in ARCHITECTURES if architecture.name in names or not names]
    for architecture in chosen:
        try:
            folder = Path(root) / f"{architecture.library}-{architecture.name}"
            cells, passed = table_row(Path(program).resolve(), architecture, folder)
        except Exception as error:
            cells, passed = [f"{type(error).__name__}: {str(error).strip().splitlines()[0][:300]}"], False
        label = f"`{architecture.name}`" + (", a mixture of experts" if architecture.has_experts else "")
        print(f"| {architecture.library} | {label} | {' | '.join(cells)} |", flush=True)
        failures += [] if passed else [architecture.name]
    print(f"\n{len(chosen) - len(failures)} of {len(chosen)} agree to {TOLERANCE:g}", *failures)
    sys.exit(1 if failures or not chosen else 0)


if __name__ == "__main__":
    main()
