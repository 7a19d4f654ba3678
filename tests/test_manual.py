"""Runs the manual: each page's `sh` and `python` blocks, in order, in an empty folder."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = sorted((ROOT / "docs").glob("*.md"))
#: Another copy of the manual to run, such as the last release's.
OTHER = os.environ.get("SLICELOOP_MANUAL")
RUN = sorted(Path(OTHER).glob("*.md")) if OTHER else [ROOT / "README.md", *PAGES]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```$", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", list(filter(blocks, RUN)), ids=lambda page: page.stem)
def test_its_commands_run(page, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, code in blocks(page):
        program = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable]
        ran = subprocess.run(
            [*program, "-c", code],
            cwd=tmp_path,
            env={**os.environ, "PATH": path},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert ran.returncode == 0, f"{code}\n{ran.stderr}"


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.stem)
def test_its_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            repeats = [f"{slug}-1" for slug in slugs if slugs.count(slug) > 1]
            assert anchor in slugs + repeats


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))
    for page, text in script["pages"]().items():
        assert page.read_text(encoding="utf-8") == text, "run `make reference`"
