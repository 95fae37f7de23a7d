"""What the default posterior costs: over the plain network, for one example, from a cold start, and to tune."""

from __future__ import annotations

from harness import Finding, Harness, figure, print_table

LENET = "lenet-default"
PERCENTILES = "p50", "p99"


def overhead(harness: Harness) -> list[Finding]:
    findings = []
    for name, network in ((LENET, "LeNet"), ("resnet18-default", "ResNet-18")):
        harness.archive(name)
        found = harness.ours("overhead", name)
        what = f"{network}: time to fit and to predict, over that of a plain forward pass"
        findings.append((what, f"{found['fit']['ratio']:.2f} and {found['predict']['ratio']:.2f} times"))
    return findings


def live(harness: Harness) -> None:
    rows = []
    for name in (LENET, "lenet-kron", "mlp-kron"):
        found = harness.ours("live", name)
        rows.append([name, figure(found["first"]), figure(found["second"]), f"{found['ratio']:.2f}"])
    print_table("A live C++ module: examples fitted a second", "workload | from a file | live | ratio", rows)


def latency(harness: Harness) -> list[Finding]:
    """Each caller has one LibTorch thread."""
    harness.archive(LENET)
    findings = []
    for callers, what in (
        (1, "latency of one LeNet example, with one calling thread: median, 99th percentile"),
        (2, "that latency with two calling threads"),
    ):
        found = harness.ours("latency", LENET, "--callers", callers, threads=1)
        ours, plain = found["predict"], found["forward"]
        times = " and ".join(figure(ours[percentile] * 1e6) for percentile in PERCENTILES)
        ratios = " and ".join(f"{ours[percentile] / plain[percentile]:.2f}" for percentile in PERCENTILES)
        findings.append((what, f"{times} µs; {ratios} times a forward pass"))
    return findings


def cold_start(harness: Harness) -> list[Finding]:
    harness.working_peer("save", LENET)
    words = "predict", harness.archive(LENET), "--data", harness.work / "data/images-1.safetensors", "-o", "-"
    repeats = range(1 if harness.quick else 3)
    ours = min(harness.cli(*words).seconds for _ in repeats)
    peer = min(harness.working_peer("first", LENET)["wall"] for _ in repeats)
    return [
        ("from launch to LeNet's first prediction", f"{figure(ours)} s, against {figure(peer)} s for laplace-torch")
    ]


def tuning(harness: Harness) -> list[Finding]:
    harness.archive(LENET)
    harness.working_peer("save", LENET)
    flags = "--held-out", 32 if harness.quick else 512
    ours, peer = harness.ours("tune", LENET, *flags), harness.working_peer("tune", LENET, *flags)
    findings = []
    for key, what, score in (
        ("evidence", "tuning LeNet by the evidence", "a log evidence"),
        ("held_out", f"tuning LeNet on {flags[1]} held-out rows", "an NLL"),
    ):
        mine, theirs = ours[key], peer[key]
        speed = f"{figure(mine['seconds'] * 1e3)} ms, {figure(theirs['seconds'] / mine['seconds'])} times faster"
        optima = [f"{side['score']:.7g} at δ = {figure(side['prior_precision'])}" for side in (mine, theirs)]
        findings.append((what, f"{speed} than laplace-torch, with {score} of {' against '.join(optima)}"))
    return findings
