#!/usr/bin/env bash
# usage: scripts/gpu-check.sh [STEP...]
# Builds against the PyTorch that the host has, runs everything that only a GPU can test, and writes a report.
# No step takes more than nine minutes. In an unpacked bundle it needs no network.
source "$(dirname "$0")/common.sh"
source scripts/packages.sh

all_steps=(build tests grid kernels benchmark)
step_seconds=${STEP_SECONDS:-540}
work=$build/gpu-check
programs=$work/laplace
grid_tests='Gpu.ArchivesLoadWithTheGpuHidden:Gpu.TakesWhatTheCpuFitted'
export OMP_WAIT_POLICY=passive

step_build() {
  need_compiler
  command -v cmake >/dev/null || die "cmake is missing. Run: pip install cmake"
  command -v nvcc >/dev/null ||
    die "nvcc is missing. With NVIDIA's apt repository, run: sudo apt-get install cuda-toolkit && export PATH=/usr/local/cuda/bin:\$PATH"
  need python3 "python3 python3-pip"
  local libtorch multiarch prefixes extra
  libtorch=${LIBTORCH:-$(torch_folder python3)} ||
    die "python3 has no torch. Run 'pip install torch', or set LIBTORCH to a CUDA build of LibTorch."

  gpu_libraries=$root/bundled
  [[ -d $gpu_libraries ]] || install_gpu_libraries
  export CMAKE_BUILD_PARALLEL_LEVEL=$jobs
  common=(-DCMAKE_CXX_COMPILER="${CXX:-g++}" --log-level WARNING -Wno-dev -Wno-deprecated)
  once "$work/prefix/.installed" build_googletest

  # Only Debian's CMake would look in Debian's folder for the architecture.
  multiarch=$(echo "$gpu_libraries"/usr/lib/*-linux-*)
  prefixes="$(realpath "$libtorch");$work/prefix;$gpu_libraries/usr;$multiarch;$multiarch/cmake"
  read -ra extra <<<"${CMAKE_ARGS:-}"
  once "$programs/.configured" cmake --fresh -S "$root" -B "$programs" "${common[@]}" \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_UNITY_BUILD=ON -DCMAKE_PREFIX_PATH="$prefixes" -DLAPLACE_CUDA=on \
    -DLAPLACE_MPI=off -DLAPLACE_BUILD_EXAMPLES=OFF -DLAPLACE_WARNINGS_AS_ERRORS=OFF "${extra[@]}"
  cmake --build "$programs" --target gpu_check | grep -v '^\[ *[0-9]*%\]' || ((PIPESTATUS[0] == 0))
  "$programs/bin/laplace" doctor
}

build_googletest() {
  cmake -S "$gpu_libraries/usr/src/googletest" -B "$work/googletest" "${common[@]}" \
    -DCMAKE_CXX_STANDARD=20 -DCMAKE_INSTALL_PREFIX="$work/prefix" -DCMAKE_INSTALL_MESSAGE=NEVER
  cmake --build "$work/googletest" --target install >/dev/null
}

# Tests that need a GPU are skipped without one, which must not count as passing.
require_gpu() {
  "$programs/bin/laplace" doctor | grep '^default device: cuda' >/dev/null ||
    die "there is no GPU that the build can use, so this ran on the CPU or was skipped. The step 'build' says why."
}

step_tests() {
  local status=0
  "$programs/tests/linalg_tests" --gtest_brief=1 || status=1
  "$programs/tests/gpu_tests" --gtest_brief=1 --gtest_filter="-$grid_tests" || status=1
  require_gpu
  return "$status"
}

step_grid() {
  "$programs/tests/gpu_tests" --gtest_filter="$grid_tests"
  require_gpu
}

step_kernels() {
  "$programs/tests/linalg_timings"
  require_gpu
}

step_benchmark() {
  python3 bench/device_costs.py "$programs/bin/laplace" "$work/benchmark"
  require_gpu
}

# A step runs in a process of its own, so that `timeout` can end it.
if [[ ${1:-} == --inside ]]; then
  "step_$2"
  exit
fi

steps=("$@")
((${#steps[@]} > 0)) || steps=("${all_steps[@]}")
for step in "${steps[@]}"; do
  [[ " ${all_steps[*]} " == *" $step "* ]] || die "there is no step '$step'. STEPS takes: ${all_steps[*]}"
done

mkdir -p "$work/steps"
failed=()
for step in "${steps[@]}"; do
  say "$step"
  started=$SECONDS
  outcome=passed
  timeout "$step_seconds" scripts/gpu-check.sh --inside "$step" 2>&1 | tee "$work/steps/$step.log" || case $? in
  124) outcome="ran out of time; run it again, or raise STEP_SECONDS" ;;
  *) outcome=failed ;;
  esac
  printf '%s, after %d s\n' "$outcome" $((SECONDS - started)) >"$work/steps/$step.outcome"
  [[ $outcome == passed ]] || failed+=("$step $outcome.")
  [[ $outcome == passed || $step != build ]] || break
done

{
  printf '# GPU check\n'
  for step in "${all_steps[@]}"; do
    if [[ -f $work/steps/$step.outcome ]]; then
      printf '\n## %s: %s\n\n' "$step" "$(<"$work/steps/$step.outcome")"
      tail -n 200 "$work/steps/$step.log" | sed 's/^/    /'
    else
      printf '\n## %s: not run\n' "$step"
    fi
  done
} >"$work/report.md"
say "Wrote $work/report.md"
((${#failed[@]} == 0)) || die "${failed[*]}"
