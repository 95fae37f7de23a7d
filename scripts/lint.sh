#!/usr/bin/env bash
# Runs every linter, the quick ones first, and fails if any did.
source "$(dirname "$0")/common.sh"
source scripts/packages.sh

install_linters
failed=()

say clang-format
sources '*.h' '*.cpp' '*.cu' | xargs -0 "$linters/clang-format" --dry-run --Werror || failed+=(clang-format)

say ruff
sources '*.py' '*.pyi' | xargs -0 -r "$linters/ruff" check --no-cache || failed+=("ruff check")
sources '*.py' '*.pyi' | xargs -0 -r "$linters/ruff" format --no-cache --check || failed+=("ruff format")

say mypy
sources '*.py' '*.pyi' | sed -z '/^tests\//d' | xargs -0 -r "$linters/mypy" --cache-dir "$deps/mypy-cache" || failed+=(mypy)

say shellcheck
# Each script is read with the files that it sources, and few scripts use every variable of those.
find .ci bench examples scripts tests -type f \( -name '*.sh' -o -name run \) -perm -u+x -print0 |
  xargs -0 "$linters/shellcheck" --external-sources --check-sourced --source-path SCRIPTDIR --severity warning \
    --exclude SC2034 || failed+=(shellcheck)

say clang-tidy
scripts/tidy.sh || failed+=(clang-tidy)

((${#failed[@]} == 0)) || die "findings from: ${failed[*]}. 'make format' mends the layout."
