"""Sphinx's settings for `make site`. The source folder is the repository, so the pages' relative links hold.

The pages carry no markup for Sphinx, which a git host would show as text. The two hooks below add it as they are read.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from sphinx.application import Sphinx

XML = Path(os.environ["LAPLACE_DOXYGEN_XML"])

project = "laplace"
release = os.environ["LAPLACE_VERSION"]
extensions = ["myst_parser", "breathe"]

root_doc = "docs/index"
source_suffix = {".md": "markdown", ".h": "restructuredtext"}
include_patterns = ["*.md", "docs/*.md", "include/laplace/*.h"]
exclude_patterns = [".*", "build", "build-*", "include/laplace/export.h"]  # export.h has one macro, for the build

myst_heading_anchors = 6
smartquotes = False  # it would make a dash of --fast

breathe_projects = {project: str(XML)}
breathe_default_project = project
breathe_default_members = ("members", "undoc-members")
breathe_show_include = False
cpp_index_common_prefix = ["laplace::"]
cpp_maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"laplace {release}"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_extra_path = ["index.html"]
html_copy_source = False
html_show_copyright = False
html_show_sphinx = False

# A link to a page or a header, and the link's title if it has one.
LINK = re.compile(r'\]\(([^)#: ]+)\.(?:md|h)(?: "([^"]+)")?\)')


def toctree(text: str, caption: str = "") -> str:
    entries = [f"{title} <{page}>" if title else page for page, title in LINK.findall(text)]
    options = [":hidden:", f":caption: {caption}"] if caption else [":hidden:"]
    return "\n".join(["", "```{toctree}", *options, "", *entries, "```", ""])


def add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    """Each section of the front page is a part of the sidebar. The headers in api.md's table lie under that page."""
    if page == root_doc:
        for section in source[0].split("\n## ")[1:]:
            source[0] += toctree(section, caption=section.partition("\n")[0])
    elif page == "docs/api":
        source[0] += toctree("\n".join(line for line in source[0].splitlines() if line.startswith("|")))


def declarations() -> Iterator[tuple[str, int, str, str]]:
    """The header, line, name and Breathe directive of everything that the namespace itself declares."""
    namespace = ElementTree.parse(XML / "namespacelaplace.xml")
    classes = [ElementTree.parse(XML / f"{inner.get('refid')}.xml") for inner in namespace.iter("innerclass")]
    for found in (*namespace.iter("memberdef"), *(each for tree in classes for each in tree.iter("compounddef"))):
        kind, place = found.attrib["kind"], found.findall("location")[0].attrib
        name = found.findtext("name") or found.findtext("compoundname", "").removeprefix("laplace::")
        arguments = found.findtext("argsstring", "") if kind == "function" else ""
        yield place["file"], int(place["line"]), name, f".. doxygen{kind}:: laplace::{name}{arguments}"


def describe_header(app: Sphinx, page: str, source: list[str]) -> None:
    """A header's page has a section for each name that it declares, in the header's order."""
    if page.startswith("include/"):
        header = f"{page.removeprefix('include/')}.h"
        sections: dict[str, list[str]] = {}
        for file, _, name, directive in sorted(declarations()):
            if file == header:
                unspecialised = re.sub("<.*>", "", name)
                sections.setdefault(unspecialised, []).append(directive)
        parts = [f"{header}\n{'=' * len(header)}"]
        for name, directives in sections.items():
            parts += [f"{name}\n{'-' * len(name)}", *directives]
        source[0] = "\n\n".join(parts)


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
    app.connect("source-read", describe_header)
