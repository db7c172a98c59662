"""The layout of the PDF and the HTML of each report in the gallery."""

import re
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path
from typing import NamedTuple

import pytest
from playwright.sync_api import sync_playwright

import reporter
from reporter.document.blocks import Table
from reporter.document.context import ReportContext
from reporter.document.findings import build_findings
from reporter.render.page import Page
from reporter.results import Results
from tests.document.scorecard import assert_summary_matches_scorecard
from tests.gallery import list_report_builders, replace_document
from tests.render.pdf_geometry import (
    check_contents,
    check_cross_references,
    check_page_breaks,
    check_page_layout,
    read_page_texts,
)
from tests.support import ROOT, assert_pdfa_conformance

pytestmark = [pytest.mark.xdist_group("gallery"), pytest.mark.locked]

NAMES = list(list_report_builders(None))
BRIEF_EVIDENCE = {
    "twelve_long_names": "Only rows with a finding: 3 of 10.",
    "thirty_classes": "Discrimination and probability metrics",
    "annual_validation": "Current PD by product",
    "monitored": "PD v3 by period",
}
BRIEF_NAMES = list(BRIEF_EVIDENCE)
DESKTOP_VIEWPORT, PHONE_VIEWPORT = {"width": 1280, "height": 800}, {"width": 360, "height": 740}


class SavedGallery(NamedTuple):
    directories: dict[str, Path]
    warnings: list[str]


@pytest.fixture(scope="module")
def saved_gallery(tmp_path_factory, program):
    """The directory of each report by name, and the warnings from rendering them."""
    if not subprocess.run([program("fc-list"), ":lang=ja"], capture_output=True).stdout:
        program("a Japanese font")
    root, warnings = tmp_path_factory.mktemp("gallery"), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("reporter.progress.log_warning", warnings.append)
        directories = {
            name: make().save(root / name) for name, make in list_report_builders(root).items()
        }
    return SavedGallery(directories, warnings)


@pytest.fixture(scope="module")
def layout_directories(saved_gallery, tmp_path_factory):
    """The directories of reports with a long opinion, by layout and name."""
    opinion = {"outcome": "Fit for use", "text": "Recalibrate <b>now</b>. " * 40}
    directories = {}
    for layout, name in [("full", "annual_validation"), *(("brief", x) for x in BRIEF_NAMES)]:
        results = Results.read(saved_gallery.directories[name])
        report = reporter.Report(replace_document(results, layout=layout, opinion=opinion))
        directories[layout, name] = report.save(tmp_path_factory.mktemp(layout) / name)
    return directories


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=program("chromium"), args=flags)


@pytest.fixture(scope="module")
def page(browser):
    """One page for all reports, because a new page starts a renderer process and loads fonts."""
    return browser.new_page()


def open_report(page, directory, viewport=DESKTOP_VIEWPORT):
    """Load the HTML report in `directory` at the size of `viewport`, and return its URL."""
    url = (directory / "report.html").as_uri()
    page.set_viewport_size(viewport)
    page.goto(url)
    return url


def find_overflowing_text(page, selector):
    script = "all => all.filter(e => e.scrollWidth > e.clientWidth + 2).map(e => e.textContent)"
    return page.eval_on_selector_all(selector, script)


def test_weasyprint_logs_nothing(saved_gallery):
    assert saved_gallery.warnings == []


@pytest.mark.parametrize("name", NAMES)
def test_pdf_page_layout(saved_gallery, name):
    directory = saved_gallery.directories[name]
    check_page_layout(directory)
    check_cross_references(directory)
    sections = Page(Results.read(directory)).sections
    check_contents(directory, sections[1:])
    continuation_count = check_page_breaks(directory, sections)
    assert continuation_count or name != "twelve_long_names"
    first, second, *_ = read_page_texts(directory)
    assert "What next" in first
    assert ("Stability" if name == "drift" else "Discrimination") in second
    assert (directory / "report.pdf").stat().st_size < (
        900_000 if "twelve" in name or "thirty" in name else 500_000
    )
    assert (directory / "report.html").stat().st_size < 1_000_000
    for figure in (directory / "figures").iterdir():
        assert ET.parse(figure).getroot().tag.endswith("svg")


@pytest.mark.parametrize("name", NAMES)
def test_only_the_recorded_command_has_flags(saved_gallery, name):
    directory = saved_gallery.directories[name]
    command = Results.read(directory).provenance.command or ""
    text = " ".join(read_page_texts(directory))
    flag_pattern = re.compile(r"(?<!\S)\(?--[a-z]")
    assert len(flag_pattern.findall(text)) <= len(flag_pattern.findall(command))


@pytest.mark.parametrize("name", NAMES)
def test_page_one_agrees_with_scorecard(saved_gallery, name):
    assert_summary_matches_scorecard(Results.read(saved_gallery.directories[name]))


def test_two_score_columns_with_periods_fit_ten_pages(saved_gallery):
    assert len(read_page_texts(saved_gallery.directories["rare_positives"])) <= 10


@pytest.mark.parametrize("name", BRIEF_NAMES)
def test_brief_has_two_pages(layout_directories, name):
    directory = layout_directories["brief", name]
    first, second = read_page_texts(directory)
    assert "What next" in first
    assert "Validator’s opinion: Fit for use" in first
    assert "Conclusions" in second
    for finding in build_findings(ReportContext(Results.read(directory))):
        assert finding.title in f"{first} {second}"
    assert BRIEF_EVIDENCE[name] in second
    check_page_layout(directory)
    check_cross_references(directory)


def test_brief_has_no_dangling_reference(saved_gallery, layout_directories):
    first, _ = read_page_texts(layout_directories["brief", "twelve_long_names"])
    assert "the standard layout’s Data section" in first
    results = Results.read(saved_gallery.directories["monitored"])
    cited_titles = {}
    for layout in ("standard", "brief"):
        sections = Page(replace_document(results, layout=layout)).sections
        blocks = (block for section in sections for block in section.flatten_blocks())
        tables = {block.anchor: block for block in blocks if isinstance(block, Table)}
        cited_titles[layout] = {
            (cell.citations[0].codes[0], tables[link.anchor].title)
            for table in tables.values()
            for row in table.rows
            for cell in row
            for link in cell.links
            if cell.citations
        }
    assert cited_titles["brief"]
    assert cited_titles["brief"] <= cited_titles["standard"]


@pytest.mark.parametrize("name", ["two_trained", "annual_validation", "monitored"])
def test_side_by_side_tables_align(saved_gallery, page, name):
    open_report(page, saved_gallery.directories[name])
    script = """rows => rows.map(row =>
        [...row.querySelectorAll("table")].map(table => table.getBoundingClientRect().top))"""
    rows = [tops for tops in page.eval_on_selector_all(".row", script) if len(tops) > 1]
    assert rows
    assert [tops for tops in rows if max(tops) - min(tops) > 2] == []


def test_spacers_move_no_page_break(saved_gallery, tmp_path):
    # With a directory of templates, the page has no spacers before its blocks.
    directory = saved_gallery.directories["annual_validation"]
    report = reporter.Report(Results.read(directory), ["pdf"], tmp_path)
    assert read_page_texts(report.save(tmp_path / "report")) == read_page_texts(directory)


def test_full_layout_has_front_matter(layout_directories):
    directory = layout_directories["full", "annual_validation"]
    cover, contents, summary, opinion, *_ = read_page_texts(directory)
    assert "Status from the tool’s checks Red" in cover
    assert re.search(r"1 Summary.*3 Scope.*4 Document control.*Appendix A", contents)
    assert "What next" in summary
    assert "Recalibrate <b>now</b>." in opinion
    check_contents(directory, Page(Results.read(directory)).sections)
    check_page_layout(directory, first_body_page=4)
    check_cross_references(directory)


def test_pdfa_conformance(saved_gallery, layout_directories, program, tmp_path):
    examples = [
        reporter.compare(file).save(tmp_path / file.stem)
        for file in sorted((ROOT / "examples").glob("*.toml"))
        if file.stem != "annual_validation"  # This example is in the gallery.
    ]
    files = [
        directory / "report.pdf" for directory in (*examples, *saved_gallery.directories.values())
    ]
    files.append(layout_directories["full", "annual_validation"] / "report.pdf")
    files.append(ROOT / "examples/sample-report.pdf")
    assert_pdfa_conformance(program("verapdf"), files)


@pytest.mark.parametrize("name", NAMES)
def test_html_is_self_contained_and_responsive(saved_gallery, page, name):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)
    page_url = open_report(page, saved_gallery.directories[name], PHONE_VIEWPORT)
    assert ([url for url in requests if not url.startswith("data:")], errors) == ([page_url], [])
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert find_overflowing_text(page, "td, th, .scrolls:not(:has(.dense))") == []
    is_off_screen = "e => e.getBoundingClientRect().right > innerWidth"
    script = f"all => all.filter({is_off_screen}).map(e => e.textContent)"
    assert page.eval_on_selector_all(".status, .wide.verdicts td", script) == []
    page.set_viewport_size(DESKTOP_VIEWPORT)
    assert page.locator("nav.side a").count() == page.locator("section").count()
    assert find_overflowing_text(page, "td, th, .scrolls") == []


def test_explorer_counts_equal_results(saved_gallery, page):
    directory = saved_gallery.directories["monitored"]
    open_report(page, directory)

    def read_values(*keys):
        return [float(page.inner_text(f"[data-shows={key}]").replace(",", "")) for key in keys]

    for model in Results.read(directory).models:
        page.select_option("#explorer-model", model.name)
        point, curve = model.recommended, model.curve
        assert [read_values("tn", "fp"), read_values("fn", "tp")] == point.confusion_matrix
        assert read_values("threshold", "cost") == [
            point.rounded_threshold,
            round(point.cost.value),
        ]
        marker_x = page.get_attribute("#explorer circle", "cx")
        page.press("#explorer-step", "ArrowRight")
        index = curve.thresholds.index(point.rounded_threshold) + (1 if model.reverse else -1)
        assert read_values("threshold", "tp", "fp") == [
            curve.thresholds[index],
            curve.true_positives[index],
            curve.false_positives[index],
        ]
        page.press("#explorer-step", "Home")
        assert page.get_attribute("#explorer circle", "cx") != marker_x


def test_html_without_javascript(saved_gallery, browser):
    page = browser.new_context(java_script_enabled=False).new_page()
    page.goto((saved_gallery.directories["one_model"] / "report.html").as_uri())
    assert page.locator("#threshold svg").first.is_visible()
    assert not page.locator("#explorer").is_visible()
