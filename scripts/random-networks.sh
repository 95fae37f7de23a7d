#!/usr/bin/env bash
# usage: scripts/random-networks.sh [COUNT]
# Holds the library against the dense reference on this many seeded random networks, a share on each core.
source "$(dirname "$0")/common.sh"
source scripts/setup.sh

count=${1:-5000}
[[ $count =~ ^[1-9][0-9]*$ ]] || die "COUNT is '$count'. Give a whole number, such as COUNT=500."
build_targets jacobian_tests
cores=$(nproc)
children=()
for ((core = 0; core < cores; ++core)); do
  first=$((count * core / cores))
  LAPLACE_FIRST_NETWORK=$first LAPLACE_NETWORKS=$((count * (core + 1) / cores - first)) OMP_NUM_THREADS=1 \
    "$build/tests/jacobian_tests" --gtest_brief=1 --gtest_filter='RandomNetworks.*' &
  children+=($!)
done
failed=0
for child in "${children[@]}"; do
  wait "$child" || failed=1
done
((failed == 0)) || die "some networks disagree with the reference; each failure above names its seed."
say "All $count networks agree with the reference."
