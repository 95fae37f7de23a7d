"""Memory, through the command line: growth with the rows, large networks under a cap, and --memory as a budget."""

from __future__ import annotations

from pathlib import Path

from harness import Finding, Finished, Harness, print_table

MIB = 1 << 20


def fit_words(harness: Harness, workload: str, *flags: object, data: Path | None = None) -> list[object]:
    folder = harness.work / workload
    files = "--model", folder / "model.pt2", "--data", data or folder / "data.safetensors"
    return ["fit", *files, "--likelihood", "classification", "-o", harness.work / "scratch.laplace", *flags]


def predict_words(harness: Harness, data: Path, *flags: object) -> list[object]:
    output = "-o", harness.work / "scratch.safetensors"
    return ["predict", harness.work / "scratch.laplace", "--data", data, *output, *flags]


def growth(harness: Harness) -> list[Finding]:
    few = 2000 if harness.quick else 20_000
    files = [harness.work / f"data/images-{rows}.safetensors" for rows in (few, 10 * few)]
    fits = [harness.cli(*fit_words(harness, "lenet-default", data=data)) for data in files]
    predictions = [harness.cli(*predict_words(harness, data)) for data in files]
    return [
        (
            f"LeNet from a file, {few:,} and {10 * few:,} rows: {stage}",
            f"{small.seconds:.1f} and {large.seconds:.1f} s; {small.peak_mib:.0f} and {large.peak_mib:.0f} MiB",
        )
        for stage, (small, large) in (("fit", fits), ("predict", predictions))
    ]


def sizes(harness: Harness) -> None:
    idle = harness.cli("doctor").peak_mib
    rows = []

    def record(job: str, budget: int | str, *runs: Finished) -> None:
        seconds, peaks = [f"{run.seconds:.1f}" for run in runs], [f"{run.peak_mib:.0f}" for run in runs]
        rows.append([job, budget, ", ".join(seconds), ", ".join(peaks)])

    def check(job: str, done: Finished, expected: str, held: bool) -> None:
        if not held:
            harness.faults.append(f"{job}: {done.failure() if done.status else 'not ' + expected}")

    def within(workload: str, budget: int, words: list[object]) -> Finished:
        """The budget is for working memory, which leaves out the idle program and the network."""
        allowed = budget + idle + (harness.work / workload / "model.pt2").stat().st_size / MIB
        done = harness.try_cli(*words, "--memory", f"{budget}M", memory=10**9)
        held = done.status == 0 and done.peak_mib <= allowed
        check(f"{workload}: {words[0]} with --memory {budget}M", done, f"at most {allowed:.0f} MiB", held)
        return done

    def data(workload: str) -> Path:
        return harness.work / workload / "data.safetensors"

    head = "head3100"
    record("`Linear(128, 3100)`: fit", 600, within(head, 600, fit_words(harness, head)))
    record("`Linear(128, 3100)`: 1,000 predictions", 600, within(head, 600, predict_words(harness, data(head))))

    resnet = "resnet18-default"
    chosen = "--weights", "subnetwork", "--subnet", "largest-magnitude:500", "--structure", "full"
    drawn = "--curvature", "fisher-mc"  # the exact curvature would take a thousand backward passes for each image
    fitted = within(resnet, 256, fit_words(harness, resnet, *chosen, *drawn))
    record("500 of ResNet-18's weights, `fisher-mc`: fit", 256, fitted)

    refusal = harness.try_cli(*fit_words(harness, "million", "--weights", "all", "--structure", "full"), memory=10**9)
    helpful = all(word in refusal.errors for word in ("iB", "kron", "diag"))
    held = refusal.status == 2 and refusal.seconds < 1 and helpful
    check("full over a million weights", refusal, "refused within 1 s, with the size and what fits", held)
    record("`full` over a million weights: refused", "", refusal)

    images = harness.work / f"data/images-{2000 if harness.quick else 20_000}.safetensors"
    fitted = within("lenet-kron", 64, fit_words(harness, "lenet-kron", "--weights", "all", data=images))
    predicted = within("lenet-kron", 64, predict_words(harness, images))
    record("LeNet, all weights: fit, predict", 64, fitted, predicted)

    fitted = within(resnet, 256, fit_words(harness, resnet))
    predicted = within(resnet, 256, predict_words(harness, data(resnet)))
    words = "tune", harness.work / "scratch.laplace", "--validation", data(resnet), "-o", harness.work / "tuned.laplace"
    tuned = harness.try_cli(*words, "--memory", "256M", memory=10**9)
    held = tuned.status == 0 and tuned.seconds < 2 * predicted.seconds
    check(f"{resnet}: tune", tuned, "under twice the time of predict: one pass", held)
    record("ResNet-18: fit, predict, tune on the same rows", 256, fitted, predicted, tuned)

    title = f"Memory, with the process's data capped at 1 GB. The idle program holds {idle:.0f} MiB"
    print_table(title, "job | budget, MiB | seconds | peak MiB", rows)
