#!/usr/bin/env bash
# usage: faults.sh MANUAL_CHECK run ROOT PROGRAM INPUTS
# Each kind of fault in a page must fail the check, and be named with its line.
set -euo pipefail
check=$1
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
run=("${@:2}" "$work/scratch")

# refused PAGE MESSAGE MODE...
refused() {
  printf '%b\n' "$1" >"$work/page.md"
  if "$check" "${@:3}" "$work/page.md" 2>"$work/log" || ! grep -qF "page.md:$2" "$work/log"; then
    echo "not refused with '$2': $1" && cat "$work/log" && exit 1
  fi
}

refused '```rust\n```' "1: nothing checks the language 'rust'" extract "$work"
refused '```\n```' "1: nothing checks the language ''" extract "$work"
refused '```cmake\n```' "1: nothing checks the language 'cmake'" extract "$work"
refused 'Run:\n\n    laplace doctor' '3: code needs a fence' extract "$work"
refused '> ```sh\n> laplace doctor\n> ```' '1: code needs a fence' extract "$work"
refused '\n```sh\nlaplace doctor' '2: the fence is not closed' extract "$work"
refused '[a](absent.md)' '1: no file' links
refused '# A `b`\n[a](#a-b) and [c](page.md#c)' '2: no heading for the link page.md#c' links
refused '```sh\nif true\n```' '2: bash cannot parse' "${run[@]}"
refused '```sh\nmake A="b c" test absent\n```' '2: the Makefile has no target absent' "${run[@]}"
refused '```sh\nscripts/absent.sh\n```' '2: there is no scripts/absent.sh' "${run[@]}"
refused '```sh\ncd x && A=b build/bin/laplace doctor \\\n  --absent\n```' '2: this failed' "${run[@]}"
refused '```sh\nnice laplace doctor\n```' '2: cannot tell' "${run[@]}"
refused '- ```sh' '1: code needs a fence' "${run[@]}"
refused '  ```sh\n  mpirun -n 2 laplace inspect absent.laplace\n  ```' '2: this failed' "${run[@]}"
refused '```sh\njob=$(sbatch --parsable fit.sbatch --absent)\n```' '2: this failed' "${run[@]}"
