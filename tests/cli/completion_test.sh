#!/usr/bin/env bash
# usage: completion_test.sh PROGRAM bash|zsh|fish
# Types command lines with a tab into the real shell, and compares what they become.
set -euo pipefail
program=$(realpath "$1") shell=$2
for tool in "$shell:$shell" script:bsdutils; do
  if ! command -v "${tool%:*}" >/dev/null; then
    echo "${tool%:*} is missing. On Debian or Ubuntu, run: sudo apt-get install ${tool#*:}"
    exit 77
  fi
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/data" "$work/functions"
cd "$work/data"
touch net.laplace 'two words.csv'
"$program" completion "$shell" >"$work/functions/_laplace"

# What is typed before the tab, and the arguments that the program then gets.
typed=() wanted=()
expect() { typed+=("$1") wanted+=("$2"); }
expect 'pred' 'predict'
expect '--ver' '--version'
expect 'fit --struc' 'fit|--structure'
expect 'fit --structure ek' 'fit|--structure|ekfac'
expect 'fit --structure=ek' 'fit|--structure=ekfac'
expect 'fit --quiet --likelihood reg' 'fit|--quiet|--likelihood|regression'
expect 'fit --data tw' 'fit|--data|two words.csv'
expect 'fit -o ne' 'fit|-o|net.laplace'
expect 'fit --rank ne' 'fit|--rank|ne'
expect 'fit --covar' 'fit|--covar'
expect 'predict ne' 'predict|net.laplace'
expect 'predict --covariance ne' 'predict|--covariance|net.laplace'
expect 'predict net.laplace --link pai' 'predict|net.laplace|--link|pairwise'
expect 'merge net.laplace ne' 'merge|net.laplace|net.laplace'
expect 'completion z' 'completion|zsh'
# Every long flag in a command's help, less its last letter, unless it then starts another.
for command in fit predict tune merge evaluate inspect verify; do
  flags=$("$program" "$command" --help | grep -oP '^ {1,12}(-\w, *)?\K--[a-z-]+' | sort -u)
  for flag in $flags; do
    if (($(grep -c -e "^${flag%?}" <<<"$flags") == 1)); then expect "$command ${flag%?}" "$command|$flag"; fi
  done
done
((${#typed[@]} > 100)) || { echo "only ${#typed[@]} cases: the help has another layout" && exit 1; }

if [[ $shell == fish ]]; then
  # fish says what a tab would offer. Its second choices, which only contain the typed letters, are left out.
  # shellcheck disable=SC2016
  HOME=$work fish --no-config -c 'source $argv[1]; function laplace; end
    for line in $argv[2..]
      set words (string split " " -- $line)
      set offers (complete -C "laplace $line" | string split -f 1 \t | string match -- "$words[-1]*")
      if test (count $offers) = 1; set words[-1] $offers; end
      string join "|" -- $words
    end' -- "$work/functions/_laplace" "${typed[@]}" >"$work/got"
else
  if [[ $shell == bash ]]; then
    start='bash --norc' setup="source $work/functions/_laplace"
  else
    start='zsh -f' setup="fpath+=($work/functions); autoload compinit; compinit -u -D"
  fi
  # zsh ends a flag with "=", ready for its value.
  {
    echo "$setup; laplace() { local IFS='|'; echo \"\$*\" | sed 's/=\$//' >>$work/got; }"
    printf 'laplace %s\t\n' "${typed[@]}"
    echo exit
  } | HOME=$work TERM=dumb INPUTRC=/dev/null timeout 120 script --quiet --command "$start" /dev/null >"$work/screen"
fi
printf '%s\n' "${wanted[@]}" | diff - "$work/got"
