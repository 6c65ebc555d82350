"""Every link, source path and test that a Markdown file names exists."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("[!.]*/*.md"), *ROOT.glob("examples/*/*.md")])
TOP_FOLDERS = "|".join(folder.name for folder in ROOT.glob("*/") if folder.name.isalpha())
SOURCE = re.compile(r"`([\w./-]+\.(?:py|pyx|pxd|lark|thrift))`")
FOLDER = re.compile(rf"`((?:{TOP_FOLDERS})/(?:\w+/)*)`")

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@every_page
def test_relative_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@every_page
def test_source_paths_exist(page):
    """A path starts at the root, at the page's folder, or at a folder that the page names."""
    text = page.read_text()
    folders = [ROOT / folder for folder in FOLDER.findall(text)]
    assert [folder for folder in folders if not folder.is_dir()] == []
    starts = [ROOT, page.parent, *folders]
    assert [path for path in SOURCE.findall(text) if not any((start / path).exists() for start in starts)] == []


def test_the_tests_that_the_manual_names_exist():
    named = {name for page in PAGES for name in re.findall(r"`(test_\w+)`", page.read_text())}
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert named
    assert named - set(re.findall(r"def (test_\w+)\(", tests)) == set()
