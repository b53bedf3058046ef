"""Whatever points to a page of the manual, from a page or from the product, must find it."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
PRODUCT = [
    path
    for directory in ("exporter", "helm", "deploy", "counters", "tools")
    for path in (ROOT / directory).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    """As GitHub makes them from headings, and those that are written out."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    made = {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
    return made | set(re.findall(r'<a (?:id|name)="([^"]+)"', page.read_text()))


def is_broken(link, base):
    name, _, anchor = link.partition("#")
    target = base.parent / name if name else base
    return not target.exists() or bool(anchor and anchor not in anchors(target))


def test_every_link_in_the_manual_leads_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^):]+)\)", prose(page))]
    assert links
    assert [(page.name, link) for page, link in links if is_broken(link, page)] == []


def test_every_page_that_the_product_names_exists():
    named = [
        (path, link)
        for path in PRODUCT
        for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text(errors="replace"))
    ]
    assert named
    assert [(path.name, link) for path, link in named if is_broken(link, ROOT / "README.md")] == []


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", prose(ROOT / "README.md")))
    assert {page.name for page in PAGES} - linked == {"README.md"}
