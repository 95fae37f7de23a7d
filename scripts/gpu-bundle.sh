#!/usr/bin/env bash
# Packs the sources with the libraries that `make gpu-check` needs, for a GPU host with no network.
source "$(dirname "$0")/common.sh"
source scripts/packages.sh

need tar tar
need gzip gzip
install_gpu_libraries
mkdir -p "$build"
bundle=$build/laplace-gpu-check.tar.gz
tar --create --gzip --file "$bundle" --owner 0 --group 0 --exclude __pycache__ \
  --transform 's,^usr,bundled/usr,S' --transform 's,^,laplace-gpu-check/,S' \
  CMakeLists.txt LICENSE Makefile bench cli cmake examples include python scripts serialization src tests --directory "$gpu_libraries" usr
say "Wrote $bundle ($(du -h "$bundle" | cut -f 1)). On the GPU host: unpack it, and run 'make gpu-check' inside."
