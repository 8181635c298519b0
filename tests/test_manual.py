"""The manual is short, and everything that it points to is there."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    """The file and the anchor of each link within the project."""
    targets = re.findall(r"(?:\]\(|<img src=\")(?!https?:)([^)#\"]*)#?([^)\"]*)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = [(to, anchor) for to, anchor in links(page) if not to.exists() or (anchor and anchor not in anchors(to))]
    assert not broken


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    assert set(PAGES[1:]) <= {path for path, _ in links(PAGES[0])}
    assert set((ROOT / "docs/pictures").iterdir()) <= {path for page in PAGES for path, _ in links(page)}


def test_every_benchmark_that_is_named_exists():
    pattern = r"\b(?:perimetry|histology|tuning|demos|control|runs)_\w+\.py|(?<=benchmarks/)\w+\.py"
    named = {name for page in PAGES for name in re.findall(pattern, page.read_text())}
    assert named
    assert named - {"NAME.py"} <= {path.name for path in (ROOT / "benchmarks").iterdir()}


def test_the_manual_is_under_twenty_thousand_words():
    assert sum(len(page.read_text().split()) for page in PAGES if page.name != "commands.md") < 20_000
