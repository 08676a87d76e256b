"""Every link in the docs, and every path that the docs or the sources name, leads somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
SOURCE_FOLDERS = ["src", "include", "bindings", "examples", "scripts", "tests/oracles"]

FENCED_CODE = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"`[^`\n]*`")
RELATIVE_LINK = re.compile(r"\]\((?![a-z]+:)([^)\s]+)\)")
# A path after a possessive, as in "ggml's docs/gguf.md", is another project's.
NAMED_PATH = re.compile(r"(?<![\w/.-])(?<!'s )(?:docs|src)/[\w/.*-]*[\w/*]")
PLACEHOLDER = re.compile(r"\b[A-Z]{3,}\b")


def anchors(text):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", FENCED_CODE.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = CODE_SPAN.sub("", FENCED_CODE.sub("", page.read_text()))
    for link in RELATIVE_LINK.findall(prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
            yield link


def missing_paths(file):
    for path in NAMED_PATH.findall(file.read_text(errors="replace")):
        if not any(ROOT.glob(PLACEHOLDER.sub("*", path).rstrip("/"))):
            yield path


def faults(check, files):
    return [f"{file.relative_to(ROOT)}: {fault}" for file in files for fault in check(file)]


def test_links_and_anchors_exist():
    assert faults(broken_links, PAGES) == []


def test_paths_in_the_docs_exist():
    assert faults(missing_paths, PAGES) == []


@pytest.mark.parametrize("folder", SOURCE_FOLDERS)
def test_paths_in_the_sources_exist(folder):
    files = [f for f in (ROOT / folder).rglob("*") if f.is_file() and f.suffix != ".pyc"]
    assert files
    assert faults(missing_paths, files) == []


def test_the_readme_lists_every_page():
    linked = set(RELATIVE_LINK.findall((ROOT / "README.md").read_text()))
    pages = {page.relative_to(ROOT).as_posix() for page in (ROOT / "docs").rglob("*.md")}
    assert pages - linked == set()


def test_the_checks_find_faults(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `b`, c\n[1](#a-b-c) [2](page.md#d) [3](gone.md) `[4](code)` [5](https://e.example)\n"
        "```sh\n# d\n```\nSee docs/user/NAME.md, src/base/, src/gone.h and docs/gone.md.\n"
    )
    assert list(broken_links(page)) == ["page.md#d", "gone.md"]
    assert list(missing_paths(page)) == ["src/gone.h", "docs/gone.md"]
