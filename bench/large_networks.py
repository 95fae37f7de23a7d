"""Networks of real size, with untrained weights, which cost what trained ones do."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import torch
from large_jobs import LargeJob
from networks import normalised_convolution, residual_network, resnet18
from torch import Tensor, nn

TOKENS, HEAD_WIDTH, LORA_RANK = 64, 64, 8


def convolutions(*channels: int) -> nn.Sequential:
    return nn.Sequential(*(normalised_convolution(*pair, 3, 1).append(nn.ReLU()) for pair in pairwise(channels)))


def depthwise_network() -> nn.Sequential:
    network = convolutions(3, 32)
    for inputs, outputs in pairwise((32, 64, 128, 128, 256, 256, 512)):
        stride = 2 if 64 < outputs != inputs else 1
        network.extend([nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs, bias=False), nn.BatchNorm2d(inputs)])
        network.extend([nn.ReLU(), normalised_convolution(inputs, outputs, 1, 1), nn.ReLU()])
    return network.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10)])


class Adapted(nn.Module):
    """A frozen linear layer with a LoRA adapter."""

    def __init__(self, frozen: nn.Linear) -> None:
        super().__init__()
        self.frozen = frozen
        down, up = (frozen.in_features, LORA_RANK), (LORA_RANK, frozen.out_features)
        self.adapter = nn.Sequential(nn.Linear(*down, bias=False), nn.Linear(*up, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        return self.frozen(x) + self.adapter(x)


class TransformerLayer(nn.Module):
    def __init__(self, width: int, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        self.before_attention, self.before_perceptron = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.before_attention(x)
        parts = self.query(normed), self.key(normed), self.value(normed)
        heads = [part.view(*x.shape[:2], -1, HEAD_WIDTH).permute(0, 2, 1, 3) for part in parts]
        attended = nn.functional.scaled_dot_product_attention(*heads, is_causal=self.causal)
        x = x + self.mix(attended.permute(0, 2, 1, 3).reshape(x.shape))
        return x + self.narrow(nn.functional.gelu(self.widen(self.before_perceptron(x))))


class Encoder(nn.Module):
    """Takes embedded tokens. It gives a vector for each if it is causal, and else their mean."""

    def __init__(self, width: int, layers: int, causal: bool = False) -> None:
        super().__init__()
        self.causal = causal
        self.places = nn.Embedding(TOKENS, width)
        self.layers = nn.Sequential(*(TransformerLayer(width, causal) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        encoded = self.norm(self.layers(tokens + self.places(torch.arange(TOKENS))))
        return encoded if self.causal else encoded.mean(1)


class ChannelsLast(nn.Module):
    """Makes the pixels of an image into a sequence of tokens."""

    def forward(self, image: Tensor) -> Tensor:
        return image.flatten(2).mT


def adapted_encoder() -> nn.Sequential:
    body = nn.Sequential(nn.Embedding(30_000, 384), Encoder(384, 6)).requires_grad_(False)
    for layer in body[1].layers:
        layer.query, layer.value = Adapted(layer.query), Adapted(layer.value)
    return body.append(nn.Linear(384, 4))


class LastStep(nn.Module):
    def forward(self, steps_and_states: tuple[Tensor, object]) -> Tensor:
        return steps_and_states[0][:, -1]


class TwoScales(nn.Module):
    """A U-Net with one level below the image's own."""

    def __init__(self, outputs: int, width: int = 16) -> None:
        super().__init__()
        self.fine, self.coarse = convolutions(1, width, width), convolutions(width, 2 * width, 2 * width)
        self.up = nn.ConvTranspose2d(2 * width, width, 2, stride=2)
        self.join, self.head = convolutions(2 * width, width), nn.Conv2d(width, outputs, 1)

    def forward(self, image: Tensor) -> Tensor:
        fine = self.fine(image)
        coarse = self.coarse(nn.functional.max_pool2d(fine, 2))
        return self.head(self.join(torch.cat([fine, self.up(coarse)], dim=1)))


LARGE_NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "wrn": lambda: residual_network(convolutions(3, 16), (16, 64, 64, 128, 128, 256, 256), 10),
    "mobile": depthwise_network,
    "vit": lambda: nn.Sequential(nn.Conv2d(3, 192, 4, stride=4), ChannelsLast(), Encoder(192, 6), nn.Linear(192, 10)),
    "bert-lora": adapted_encoder,
    "lstm": lambda: nn.Sequential(nn.LSTM(16, 128, num_layers=2, batch_first=True), LastStep(), nn.Linear(128, 1)),
    "unet": lambda: TwoScales(3),
    "resnet18": resnet18,
    "lm-head": lambda: nn.Sequential(
        nn.Embedding(50_257, 768), Encoder(768, 2, causal=True), nn.Linear(768, 50_257, bias=False)
    ),
}


def random_rows(job: LargeJob, count: int) -> tuple[Tensor, Tensor]:
    x = torch.randint(job.vocabulary, (count, *job.example)) if job.vocabulary else torch.randn(count, *job.example)
    return x, torch.randint(job.classes, (count, *job.label_shape)) if job.classes else torch.randn(count, 1)
