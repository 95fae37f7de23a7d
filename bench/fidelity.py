"""What --fast costs in quality: trains networks on Fashion-MNIST, and prints two tables of exact beside fast results.

python fidelity.py LAPLACE FOLDER [NETWORK...]
"""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from harness import print_table
from large_networks import LastStep, TwoScales, convolutions
from networks import lenet, perceptron, residual_network
from prepare import export, fashion_mnist
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

KNOWN_CLASSES = 6
SIDES = "exact | `--fast`"
ERRORS = "network | outputs | median error of a standard deviation, for three seeds"
TRAIN, HELD_OUT, TEST = slice(8000), slice(8000, 10_000), slice(10_000, 13_000)


def trained(network: nn.Module, x: Tensor, y: Tensor, epochs: int) -> nn.Module:
    loss = nn.functional.mse_loss if y.is_floating_point() else nn.functional.cross_entropy
    optimiser = torch.optim.Adam(network.parameters(), 2e-3)
    for rows in torch.cat([torch.randperm(len(x)) for _ in range(epochs)]).split(64):
        optimiser.zero_grad()
        loss(network(x[rows]), y[rows]).backward()
        optimiser.step()
    return network.eval()


@dataclass(frozen=True)
class Trial:
    program: Path
    folder: Path

    def run(self, words: str) -> str:
        return subprocess.check_output([self.program, *words.split(), "--quiet"], cwd=self.folder, text=True)

    def write(self, name: str, x: Tensor, y: Tensor | None = None) -> None:
        save_file({"x": x.contiguous()} | ({} if y is None else {"y": y}), self.folder / f"{name}.safetensors")

    def fit(self, flags: str, archive: str) -> None:
        self.run(f"fit --model model.pt2 --data train.safetensors --weights all {flags} -o {archive}.laplace")


def classes(trial: Trial, network: nn.Module, epochs: int) -> list[str]:
    """The NLL, and the mean AUROC for the four classes that were left out and for transposed images."""
    images, labels = fashion_mnist(1, 28, 28)
    is_known = labels < KNOWN_CLASSES
    x, y = images[is_known], labels[is_known]
    export(trained(network, x[TRAIN], y[TRAIN], epochs), x[:2], trial.folder / "model.pt2")
    for name, rows in (("train", TRAIN), ("held-out", HELD_OUT), ("test", TEST)):
        trial.write(name, x[rows], y[rows])
    trial.write("unfamiliar", torch.cat([images[~is_known][:500], x[TEST][:500].mT]))
    tuning = "--validation held-out.safetensors"
    trial.fit(f"--likelihood classification {tuning}", "exact")
    trial.fit(f"--likelihood classification {tuning} --fast", "fast")
    scores = [
        json.loads(trial.run(f"evaluate {name}.laplace --data test.safetensors --ood unfamiliar.safetensors --json"))
        for name in ("exact", "fast")
    ]
    return [f"{side['laplace'][score]:.4f}" for score in ("nll", "auroc") for side in scores]


def deviations(trial: Trial, network: nn.Module, task: Callable[[Tensor], tuple[Tensor, Tensor]]) -> list[str]:
    """The median relative error of a standard deviation, for each of three seeds. Both sides tune by the evidence."""
    x, y = task(fashion_mnist(1, 28, 28)[0][: TEST.stop])
    export(trained(network, x[:4000], y[:4000], epochs=3), x[:2], trial.folder / "model.pt2")
    trial.write("train", x[:200], y[:200])
    trial.write("test", x[TEST][:24])

    def predicted(flags: str, seed: int) -> Tensor:
        trial.fit(f"--likelihood {'regression' if y.is_floating_point() else 'classification'} {flags}", "fitted")
        trial.run(f"predict fitted.laplace --data test.safetensors --fields variance --seed {seed} -o out.safetensors")
        return load_file(trial.folder / "out.safetensors")["variance"].sqrt()

    exact = predicted("", 0)
    errors = [(predicted(f"--fast --seed {seed}", seed) / exact - 1).abs().median() for seed in range(3)]
    return [f"{exact[0].numel():,}", ", ".join(f"{error:.1%}" for error in errors)]


def shades(images: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel of a noisy, smaller image is dark, grey or light."""
    small = nn.functional.avg_pool2d(images, 2)
    return small + 0.2 * torch.randn_like(small), torch.bucketize(small[:, 0], torch.tensor([0.1, 0.6]))


def denoising(images: Tensor) -> tuple[Tensor, Tensor]:
    return shades(images)[0], nn.functional.avg_pool2d(images, 2)


def next_line(images: Tensor) -> tuple[Tensor, Tensor]:
    return images[:, 0, :14], images[:, 0, 14].contiguous()


def lower_brightness(images: Tensor) -> tuple[Tensor, Tensor]:
    return images[:, 0, :14], images[:, :, 14:].mean((2, 3))


CLASSIFIERS: dict[str, Callable[[Trial], list[str]]] = {
    "MLP": lambda trial: classes(trial, nn.Sequential(nn.Flatten(), perceptron(nn.ReLU, 784, 256, 128, 6)), 20),
    "LeNet": lambda trial: classes(trial, lenet(KNOWN_CLASSES), 15),
    "residual": lambda trial: classes(
        trial, residual_network(convolutions(1, 16).append(nn.MaxPool2d(2)), (16, 16, 32, 64, 64), KNOWN_CLASSES), 10
    ),
}
MANY_OUTPUTS: dict[str, Callable[[Trial], list[str]]] = {
    "U-Net-classes": lambda trial: deviations(trial, TwoScales(3, width=8), shades),
    "U-Net-regression": lambda trial: deviations(trial, TwoScales(1, width=8), denoising),
    "MLP-regression": lambda trial: deviations(
        trial, nn.Sequential(nn.Flatten(), perceptron(nn.ReLU, 392, 128, 64, 28)), next_line
    ),
    "LSTM-regression": lambda trial: deviations(
        trial, nn.Sequential(nn.LSTM(28, 32, batch_first=True), LastStep(), nn.Linear(32, 1)), lower_brightness
    ),
}
DESCRIPTIONS = {
    "U-Net-classes": "U-Net, three shades for each pixel",
    "U-Net-regression": "U-Net, denoising",
    "MLP-regression": "MLP, an image's next line",
    "LSTM-regression": "LSTM, the lower half's brightness",
}


def main(program: Path, folder: Path, *names: str) -> None:
    for studies, title, header in (
        (CLASSIFIERS, "Classes, tuned on held-out data", f"network | NLL: {SIDES} | AUROC: {SIDES}"),
        (MANY_OUTPUTS, "Standard deviations with --fast", ERRORS),
    ):
        rows = []
        for name in (name for name in studies if name in names or not names):
            torch.manual_seed(0)
            (folder / name).mkdir(parents=True, exist_ok=True)
            rows.append([DESCRIPTIONS.get(name, name), *studies[name](Trial(program.resolve(), folder / name))])
        print_table(title, header, rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
