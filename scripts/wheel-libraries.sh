#!/usr/bin/env bash
# usage: scripts/wheel-libraries.sh FOLDER
# Unpacks the C++ libraries that pip's build of the Python package needs, if this host has apt.
source "$(dirname "$0")/common.sh"
source scripts/packages.sh

if command -v apt-get >/dev/null; then
  once "$1/.installed" debian_unpack "$1" "${debian_core[@]}" "${debian_program[@]}"
fi
