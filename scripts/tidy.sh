#!/usr/bin/env bash
# usage: scripts/tidy.sh [TARGET...]
# Runs clang-tidy on the CMake targets, such as laplace_linalg or linalg_tests. With none, it takes those in the folders
# whose C++ differs from the commit BASE, or all of them if no file differs.
#
# It reads the unity build's translation units, so LibTorch's headers are parsed once for each target.
source "$(dirname "$0")/common.sh"
source scripts/setup.sh

install_linters
install_python # or the bindings would be left out
configure
"$tools/ninja" -C "$build" --quiet build.ninja

# units TARGET_PATTERN [FOLDER]
units() {
  awk -F '"' -v objects="${2:+-o $2/}CMakeFiles/$1[.]dir/" '
    $2 == "command" { wanted = $0 ~ objects }
    $2 == "file" && wanted && $4 !~ /[.]cu$/ { print $4; found = 1 }
    END { exit !found }' "$build/compile_commands.json"
}

# The units of each folder that has a changed file. A header is checked with its own layer, and a public one with the API.
changed_units() {
  local base changed file folder
  base=$(git merge-base HEAD "${BASE:-origin/main}" 2>/dev/null) || return 1
  changed=$(git diff --name-only "$base" && git ls-files --others --exclude-standard)
  [[ -n $changed ]] && ! grep -qE '^(\.clang-tidy|scripts/versions\.sh)$' <<<"$changed" || return 1
  while read -r file; do
    folder=$(dirname "${file/#include\/laplace/src/api}")
    until [[ -f $folder/CMakeLists.txt ]]; do folder=$(dirname "$folder"); done
    # A folder of headers alone has no unit of its own.
    units '[^/]+' "$folder" || return 1
  done < <(grep -E '\.(h|cpp)$' <<<"$changed")
}

files=
for target in "$@"; do
  files+=$(units "$target")$'\n' || die "no C++ target is called '$target'."
done
(($# > 0)) || files=$(changed_units) || files=$(units '[^/]+')

# The compile commands are g++'s: clang lacks some of its warning options, and its OpenMP header.
sort -u <<<"$files" | sed '/^$/d' | xargs -r -d '\n' -n 1 -P "$jobs" "$linters/clang-tidy" --quiet -p "$build" \
  --config-file "$root/.clang-tidy" --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-openmp
