"""Builds the manual as a site, from the same Markdown that the repository shows."""

import re
import shutil
from pathlib import Path

project = html_title = "sliceloop"
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md"]
exclude_patterns = [".*", "runs", "site", "src", "tests"]
myst_heading_anchors = 3
smartquotes = False

html_theme = "furo"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = html_show_sphinx = html_use_index = False


def add_contents(app, name, source):
    """The README's table of pages is the site's menu too. A page that it omits is an error."""
    if name != root_doc:
        return
    for group, links in re.findall(r"^\| (\w[^|]*) \| (\[.*) \|$", source[0], re.M):
        pages = re.findall(r"\[([^]]*)\]\(([^)#]*)\.md\)", links)
        listed = "".join(f"{title[0].upper()}{title[1:]} <{page}>\n" for title, page in pages)
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {group}\n\n{listed}```\n"


def add_index(app, error):
    if not error:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_index)
