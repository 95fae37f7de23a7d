#!/usr/bin/env bash
# Builds and runs examples/fashion_mnist.
source "$(dirname "$0")/common.sh"
source scripts/setup.sh

need /usr/bin/time time
need_fashion_mnist
build_targets laplace_cli fashion_mnist
examples/fashion_mnist/run.sh "$build"
