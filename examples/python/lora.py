#!/usr/bin/env python3
"""Fine-tunes a language model with LoRA on a few reviews, and puts a posterior on the adapters and the head.

    python lora.py --laplace build/bin/laplace

The network is distilbert/distilgpt2, from the Hugging Face hub. The reviews were written for this file, and are
model-labelled. The three sets share no verdict, so the network must judge words that it was not taught.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from pathlib import Path

import torch
from laplace_cpp import Laplace
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification, AutoTokenizer

MODEL = "distilbert/distilgpt2"
SUBJECTS = ["The soup", "Our room", "This novel", "The concert", "Her lecture", "The tour", "That film"]
# For each of the classes 0 and 1.
TRAIN_VERDICTS = [
    "awful, dull, a waste of money, a mess, too long, disappointing, hard to bear, not good",
    "wonderful, lovely, worth every penny, a delight, superb, excellent, easy to love, not bad",
]
HELD_OUT_VERDICTS = [
    "terrible, flat, a rip-off, tiresome, not worth it, a flop, shabby, worse than last time",
    "marvellous, lively, a steal, refreshing, well worth it, a hit, elegant, better than last time",
]
TEST_VERDICTS = [
    "dreadful, bland, overpriced, forgettable, a letdown, tedious, far from great, no fun, second rate, lifeless, "
    "best avoided, nothing special, a chore, sloppy, less than I hoped, hardly a treat",
    "splendid, charming, a bargain, unforgettable, a triumph, gripping, far from boring, great fun, first rate, "
    "flawless, hard to fault, something special, a joy, polished, more than I hoped, never dull",
]


def reviews(verdicts: list[str], repeats: int) -> dict[str, Tensor]:
    """Each verdict on several subjects: the inputs by the names of forward's arguments, and the labels."""
    labelled = [(verdict, label) for label, group in enumerate(verdicts) for verdict in group.split(", ")]
    rows = [row for row in labelled for _ in range(repeats)]
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.pad_token = tokenizer.eos_token
    texts = [f"{SUBJECTS[i % len(SUBJECTS)]} was {verdict}." for i, (verdict, _) in enumerate(rows)]
    return {**tokenizer(texts, padding=True, return_tensors="pt"), "labels": torch.tensor([label for _, label in rows])}


def fine_tune(inputs: dict[str, Tensor], labels: Tensor) -> nn.Module:
    # The exporter cannot return a key-value cache.
    base = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=2, use_cache=False)
    base.config.pad_token_id = base.config.eos_token_id
    adapters = LoraConfig(
        task_type="SEQ_CLS", r=4, target_modules=["c_attn"], layers_to_transform=[4, 5], fan_in_fan_out=True
    )
    model = get_peft_model(base, adapters).eval()
    optimizer = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], 3e-3)
    for _ in range(12):
        for rows in torch.randperm(len(labels)).split(8):
            optimizer.zero_grad()
            model(**{name: value[rows] for name, value in inputs.items()}, labels=labels[rows]).loss.backward()
            optimizer.step()
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--laplace", type=Path, default=Path("build/bin/laplace"), help="the program")
    parser.add_argument("--folder", type=Path, default=Path("build/lora"), help="keeps the files")
    arguments = parser.parse_args()
    folder: Path = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    train, held_out, test = reviews(TRAIN_VERDICTS, 2), reviews(HELD_OUT_VERDICTS, 3), reviews(TEST_VERDICTS, 3)
    model = fine_tune({name: train[name] for name in ("input_ids", "attention_mask")}, train["labels"])

    la = Laplace(model, "classification", subset_of_weights="all")  # the parameters that require a gradient
    la.fit(train)
    la.tune()
    by_evidence = la.evaluate(test)
    la.tune(held_out)
    by_held_out = la.evaluate(test)
    rows = {"network": by_evidence.network, "evidence": by_evidence.laplace, "held-out": by_held_out.laplace}
    for name, scores in rows.items():
        print(f"{name:9}", ", ".join(f"{score} {scores[score]:.3f}" for score in ("nll", "accuracy", "ece")))
    if by_evidence.posterior_is_worse or by_held_out.posterior_is_worse:
        sys.exit("a posterior is worse than the plain network")

    # The program gives the same from the archive, with no Python and no transformers.
    la.save(folder / "model.laplace")
    save_file(test, folder / "test.safetensors")
    command = "evaluate model.laplace --data test.safetensors --target labels --json"
    scores = json.loads(subprocess.check_output([arguments.laplace.resolve(), *command.split()], cwd=folder))["laplace"]
    if abs(scores["nll"] - by_held_out.laplace["nll"]) > 1e-4:
        sys.exit(f"the archive's NLL is {scores['nll']}")


if __name__ == "__main__":
    main()
