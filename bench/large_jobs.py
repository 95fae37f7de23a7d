"""The jobs on networks of real size. No torch here: the process that starts the measurements must stay small."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class LargeJob:
    name: str  # of its network too, in large_networks.py
    description: str
    example: tuple[int, ...]
    classes: int = 0  # none for a regression
    vocabulary: int = 0  # if the inputs are tokens
    label_shape: tuple[int, ...] = ()
    weights: str = "all"
    has_exact: bool = True  # whether an exact prediction takes under a minute a row
    peer_remark: str = ""  # follows laplace-torch's figures


LARGE_JOBS = {
    job.name: job
    for job in (
        LargeJob("wrn", "WRN-16-4, 10 classes", (3, 32, 32), 10),
        LargeJob("mobile", "depthwise convolutions, 10 classes", (3, 32, 32), 10),
        LargeJob("vit", "vision transformer, 10 classes", (3, 32, 32), 10),
        LargeJob("bert-lora", "LoRA on a text encoder, 4 classes", (64,), 4, vocabulary=30_000),
        LargeJob("lstm", "two layers, regression", (64, 16), peer_remark=", last layer only"),
        LargeJob("unet", "4,096 pixels", (1, 64, 64), 3, label_shape=(64, 64), has_exact=False),
        LargeJob("resnet18", "1,000 classes", (3, 224, 224), 1000, has_exact=False),
        LargeJob("lm-head", "last layer, 64 tokens of 50,257", (64,), 50_257, 50_257, (64,), "last-layer", False),
    )
}
