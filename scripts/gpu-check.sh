#!/usr/bin/env bash
# Builds and runs everything that only a GPU can test, then prints timings. In an unpacked bundle it needs no network.
source "$(dirname "$0")/common.sh"
source scripts/packages.sh

need_compiler
command -v cmake >/dev/null || die "cmake is missing. Run: pip install cmake"
command -v nvcc >/dev/null ||
  die "nvcc is missing. With NVIDIA's apt repository, run: sudo apt-get install cuda-toolkit && export PATH=/usr/local/cuda/bin:\$PATH"
[[ -n ${LIBTORCH:-} ]] || need python3 "python3 python3-pip"
libtorch=${LIBTORCH:-$(torch_folder python3)} ||
  die "python3 has no torch. Run 'pip install torch', or set LIBTORCH to a CUDA build of LibTorch."

gpu_libraries=$root/bundled
[[ -d $gpu_libraries ]] || install_gpu_libraries
work=$build/gpu-check
export CMAKE_BUILD_PARALLEL_LEVEL=$jobs
common=(-DCMAKE_CXX_COMPILER="${CXX:-g++}" --log-level WARNING -Wno-dev -Wno-deprecated)

build_googletest() {
  cmake -S "$gpu_libraries/usr/src/googletest" -B "$work/googletest" "${common[@]}" \
    -DCMAKE_CXX_STANDARD=20 -DCMAKE_INSTALL_PREFIX="$work/prefix" -DCMAKE_INSTALL_MESSAGE=NEVER
  cmake --build "$work/googletest" --target install
}
once "$work/prefix/.installed" build_googletest

# Only Debian's CMake would look in Debian's folder for the architecture.
multiarch=$(echo "$gpu_libraries"/usr/lib/*-linux-*)
prefixes="$(realpath "$libtorch");$work/prefix;$gpu_libraries/usr;$multiarch;$multiarch/cmake"
read -ra extra <<<"${CMAKE_ARGS:-}"
once "$work/laplace/.configured" cmake --fresh -S "$root" -B "$work/laplace" "${common[@]}" \
  -DCMAKE_BUILD_TYPE=Release -DCMAKE_UNITY_BUILD=ON -DCMAKE_PREFIX_PATH="$prefixes" \
  -DLAPLACE_CUDA=on -DLAPLACE_BUILD_IO=OFF -DLAPLACE_WARNINGS_AS_ERRORS=OFF "${extra[@]}"
cmake --build "$work/laplace" --target gpu_check

failed=()
for suite in linalg gpu; do
  OMP_WAIT_POLICY=passive "$work/laplace/tests/${suite}_tests" --gtest_brief=1 || failed+=("${suite}_tests")
done
"$work/laplace/tests/linalg_timings" | tee "$work/timings.txt" || failed+=(self-check)

((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
grep -q '^default device: cuda' "$work/timings.txt" ||
  die "the build works on the CPU, but every GPU test was skipped. $(grep '^GPU:' "$work/timings.txt")"
say "The GPU check passed in $SECONDS s."
