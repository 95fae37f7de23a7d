#!/usr/bin/env bash
# usage: scripts/test.sh [PATTERN...]
# Sets up, builds, and runs the suites whose names match a pattern, or all of them.
source "$(dirname "$0")/common.sh"
source scripts/setup.sh

need_compiler
install_python
targets=()
for pattern in "$@"; do
  if grep -qsE "laplace_test[(]$pattern\b|target[(]${pattern}_tests" "tests/$pattern/CMakeLists.txt"; then targets+=("${pattern}_tests"); fi
done
((${#targets[@]} == $#)) || targets=() # a pattern that is no suite's name may match any test
build_targets "${targets[@]:-all}"
# Suites run side by side, so a thread that waits must not spin.
OMP_WAIT_POLICY=passive "$tools/ctest" --test-dir "$build" --parallel "$jobs" --output-on-failure --no-tests=error \
  --tests-regex "$(IFS='|' && echo "${*:-.}")"
# CTest shows nothing of a suite that passes, and a skipped test is not a passed one.
awk '/^[0-9]+\/[0-9]+ Testing: / { suite = $3 } /^\[  SKIPPED \] [0-9]+ test/ { print suite ": skipped " $4 }' \
  "$build/Testing/Temporary/LastTest.log"
