#!/usr/bin/env bash
# usage: scripts/test.sh [PATTERN]
# Sets up, builds everything, and runs the suites whose names match the pattern, or all of them.
source "$(dirname "$0")/common.sh"
source scripts/setup.sh

need_compiler
install_python
build_targets all
# Suites run side by side, so a thread that waits must not spin.
OMP_WAIT_POLICY=passive "$tools/ctest" --test-dir "$build" --parallel "$jobs" --output-on-failure --no-tests=error \
  --tests-regex "${1:-.}"
# CTest shows nothing of a suite that passes, and a skipped test is not a passed one.
awk '/^[0-9]+\/[0-9]+ Testing: / { suite = $3 } /^\[  SKIPPED \] [0-9]+ test/ { print suite ": skipped " $4 }' \
  "$build/Testing/Temporary/LastTest.log"
