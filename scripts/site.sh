#!/usr/bin/env bash
# Builds the manual and the C++ reference into one site, BUILD/site. Any warning fails it. docs/site/ has the settings.
source "$(dirname "$0")/common.sh"
source scripts/setup.sh

site_tools=$deps/$SETUP-site
if [[ $SETUP == conda ]]; then
  once "$site_tools/.installed" conda_install "$site_tools" "${conda_site[@]}"
  doxygen=("$site_tools/bin/doxygen")
else
  unpacked=$deps/debian-doxygen
  once "$unpacked/.installed" debian_unpack "$unpacked" "${debian_doxygen[@]}"
  doxygen=(env "LD_LIBRARY_PATH=$unpacked/usr/lib/$(uname -m)-linux-gnu" "$unpacked/usr/bin/doxygen")
fi
once "$site_tools/.sphinx" pip_install "$site_tools" --no-compile "${pypi_site[@]}"

# Always from nothing: Sphinx does not repeat its warnings about a page that it has kept.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
LAPLACE_VERSION=$(project_version)
export LAPLACE_VERSION LAPLACE_DOXYGEN_XML=$work/xml

say Doxygen
"${doxygen[@]}" docs/site/Doxyfile || die "Doxygen failed. Mend the comments that it names above."

say Sphinx
unset PYTHONDONTWRITEBYTECODE # only the tools are imported, so their caches stay in their own folder
"$site_tools/bin/sphinx-build" --quiet --fail-on-warning --conf-dir docs/site --doctree-dir "$work/doctrees" . "$work/site" ||
  die "Sphinx failed. Mend what it names above. 'Not in any toctree' means that a page needs a link in docs/index.md," \
    "or a header a row in docs/api.md."

mkdir -p "$build"
rm -rf "$build/site"
mv "$work/site" "$build/site"
say "Open $build/site/index.html"
