#!/usr/bin/env bash
# usage: scripts/install.sh PREFIX
# Sets up, builds the library and the program, and installs them.
source "$(dirname "$0")/common.sh"
source scripts/setup.sh

[[ -n ${1:-} ]] || die "PREFIX is empty. Name a folder, as in: make install PREFIX=~/.local"
build_targets laplace_cli
"$tools/cmake" --install "$build" --prefix "$(realpath -ms "${1/#\~\//$HOME/}")"
