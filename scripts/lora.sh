#!/usr/bin/env bash
# Downloads a small language model, and runs the LoRA example with the built program.
source "$(dirname "$0")/common.sh"
source scripts/setup.sh

pip_install "$deps/pypi-python" --requirement examples/python/requirements.txt
build_targets laplace_cli
"$deps/pypi-python/bin/python" examples/python/lora.py --laplace "$build/bin/laplace" --folder "$build/lora"
