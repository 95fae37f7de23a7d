#!/usr/bin/env bash
# usage: exports_test.sh NM LIBRARY HEADERS
# Fails if the library exports anything but what the public headers mark with LAPLACE_API, and such classes' members.
set -euo pipefail
symbols=$("$1" --dynamic --defined-only --demangle --format=bsd "$2" | cut -d ' ' -f 3-)
# The name that ends each marked declaration's head: a class's, or a function's.
marked=$(cat "$3"/*.h | grep -v '^ *\(//\|#\)' | tr '\n' ' ' |
  grep -oP '(class|struct) LAPLACE_API \w+|LAPLACE_API [^;{(]*(?=\()' | grep -oP '(operator\W+|\w+)$')

strays=0
while read -r symbol; do
  # What is left is "laplace::name" or "laplace::Class::member".
  name=$(sed -E 's/^(typeinfo|typeinfo name|vtable) for //; s/\[abi:\w+\]//g; s/(operator\(\))?\(.*/\1/
    s/^.* (laplace::[a-z_:]+)<.*>$/\1/; s/^laplace::detail::/laplace::/' <<<"$symbol")
  if ! [[ $name =~ ^laplace::([^:]+)(::[^:]+)?$ ]] || ! grep -qxF -- "${BASH_REMATCH[1]}" <<<"$marked"; then
    echo "exported, but not public: $symbol"
    strays=$((strays + 1))
  fi
done <<<"$symbols"

grep -qxF 'typeinfo for laplace::Error' <<<"$symbols" || { echo "laplace::Error's typeinfo is not exported" && exit 1; }
((strays == 0))
