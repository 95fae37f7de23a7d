#!/usr/bin/env bash
# usage: scripts/architectures.sh [NAME...]
# Holds the program against plain autograd on tiny stock architectures, and prints the table of docs/architectures.md.
source "$(dirname "$0")/common.sh"
source scripts/setup.sh

# Always PyPI's torch: PyPI's torchvision does not load into conda-forge's.
pip_install "$deps/pypi-python" --requirement examples/python/requirements.txt
build_targets laplace_cli
"$deps/pypi-python/bin/python" tests/architectures/hold_architectures.py "$build/bin/laplace" "$build/architectures" "$@"
