#!/usr/bin/env bash
# Builds packaging/conda/recipe.yaml into BUILD-conda, which is then a conda channel.
source "$(dirname "$0")/common.sh"
source scripts/packages.sh

once "$deps/conda-builder/.installed" conda_install "$deps/conda-builder" "$conda_builder"
variants=(laplace_version="$(project_version)" torch_version="$torch_version" "${conda_libraries[@]:1}"
  cxx_compiler=gxx cxx_compiler_version="$package_gcc" c_stdlib=sysroot c_stdlib_version="$package_glibc")
PATH=$deps/conda-builder/bin:$PATH CPU_COUNT=$jobs rattler-build build --recipe packaging/conda/recipe.yaml \
  --channel conda-forge --output-dir "$build-conda" "${variants[@]/#/--variant=}" "$@"
chmod +r "$build"-conda/linux-64/*.conda # rattler-build leaves it for its owner alone
say "Wrote $(echo "$build"-conda/linux-64/laplace-*.conda)"
