#!/usr/bin/env bash
# usage: scripts/fuzz.sh [TARGET...]
# Builds the fuzzers with clang's sanitizers in a folder of their own, and runs the targets, or all of them, each for
# FUZZ_SECONDS of processor time. Fails if one finds something.
source "$(dirname "$0")/common.sh"
source scripts/setup.sh

if [[ $SETUP == conda ]]; then
  once "$deps/clang/.installed" conda_install "$deps/clang" "${conda_clang[@]}"
  CXX=$deps/clang/bin/clang++
  PATH=$PATH:$deps/clang/bin # for llvm-symbolizer
elif [[ ${CXX:-} != *clang* ]]; then
  die "libFuzzer needs clang. Put micromamba, mamba or conda on the PATH, or set CXX to a clang++ with its runtimes."
fi
build+=-fuzz
preset=sanitizers MPI=off
CMAKE_ARGS="-DLAPLACE_SANITIZE=address,undefined,fuzzer-no-link -DCMAKE_CXX_FLAGS_SANITIZE=-O1 -DCMAKE_CXX_FLAGS=-g1 ${CMAKE_ARGS:-}"
install_python
build_targets laplace_fuzz

fuzzer=$build/bin/laplace_fuzz
declare -A longest_input
while read -r name bytes; do longest_input[$name]=$bytes; done < <("$fuzzer" --list)
(($# > 0)) || set -- "${!longest_input[@]}"
for name in "$@"; do
  [[ -v longest_input[$name] ]] || die "no fuzz target is called '$name'. There are: ${!longest_input[*]}"
done

export OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 UBSAN_OPTIONS=print_stacktrace=1

# fuzz TARGET: keeps its corpus, for the next run to go on from.
fuzz() {
  local folder=$build/fuzz/$1
  rm -rf "$folder/seeds" "$folder/passed"
  mkdir -p "$folder/corpus"
  "$fuzzer" --target="$1" --write-seeds="$folder/seeds"
  ulimit -S -t "${FUZZ_SECONDS:-600}"
  if "$fuzzer" --target="$1" -max_len="${longest_input[$1]}" -print_final_stats=1 -print_funcs=0 \
    -artifact_prefix="$folder/" "$folder/corpus" "$folder/seeds" >"$folder/log" 2>&1; then
    touch "$folder/passed"
    awk -v name="$1" '$3 == "cov:" { edges = $4 } /^stat::number_of_executed_units/ { inputs = $2 }
      END { print name ": " inputs " inputs, " edges " edges, no finding" }' "$folder/log"
  else
    tail -n 60 "$folder/log" >&2
  fi
}

say "Fuzzing: $*"
for name in "$@"; do
  (($(jobs -pr | wc -l) < jobs)) || wait -n || true
  fuzz "$name" &
done
wait
for name in "$@"; do
  [[ -f $build/fuzz/$name/passed ]] ||
    die "'$name' failed; see $build/fuzz/$name/log. To repeat an input: $fuzzer --target=$name FILE"
done
