# Sourced by every script: the settings, and small helpers.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

root=$PWD
preset=${PRESET:-release}
[[ $preset == release ]] || : "${BUILD:=build-$preset}"
build=$(realpath -m "${BUILD:-build}")
deps=$(realpath -m "${DEPS:-.deps}")
export PYTHONDONTWRITEBYTECODE=1
unset MAKEFLAGS MAKELEVEL # a make that CMake starts is no part of ours

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# need TOOL DEBIAN_PACKAGE
need() {
  command -v "$1" >/dev/null || die "$1 is missing. On Debian or Ubuntu, run: sudo apt-get install $2"
}

need awk mawk
need find findutils
need grep grep
need sed sed
need xargs findutils

need_compiler() {
  local compiler=${CXX:-g++} remedy version
  remedy="On Debian 12 or Ubuntu 22.04 and later, run 'sudo apt-get install g++-12' and give make CXX=g++-12."
  remedy+=" Without root, run 'conda create -n gxx -c conda-forge gxx=14' and activate that."
  if [[ $compiler == g++ ]]; then need g++ g++; fi
  command -v "$compiler" >/dev/null || die "CXX is '$compiler', which is missing. $remedy"
  version=$("$compiler" -dumpversion) || die "CXX is '$compiler', which does not run. $remedy"
  ((${version%%[!0-9]*} >= 12)) || die "$compiler is version $version, and g++ 12 or later is needed. $remedy"
  need "$("$compiler" -print-prog-name=ld)" binutils
}

need_fashion_mnist() {
  [[ -d /usr/share/datasets/fashion-mnist ]] ||
    die "Fashion-MNIST is missing. On Debian or Ubuntu, run: sudo apt-get install dataset-fashion-mnist"
}

project_version() { sed -n 's/^project(laplace VERSION \([0-9.]*\).*/\1/p' CMakeLists.txt; }

# A compiler that has read LibTorch's headers holds up to 3 GB.
default_jobs() {
  awk -v cores="$(nproc)" '/^MemTotal/ { n = int($2 / 3000000); print (n < 1 ? 1 : n < cores ? n : cores) }' /proc/meminfo
}
jobs=${JOBS:-$(default_jobs)}

# once STAMP COMMAND...: runs the command, unless the same one has already succeeded there.
once() {
  local stamp=$1
  shift
  if [[ ! -f $stamp || $(<"$stamp") != "$*" ]]; then
    rm -f "$stamp"
    "$@"
    printf '%s\n' "$*" >"$stamp"
  fi
}

# sources PATTERN...: the project's files with these names, each ended by a zero byte.
sources() {
  local pattern
  for pattern in "$@"; do
    find bench cli docs examples include python serialization src tests -type f -name "$pattern" -print0
  done
}
