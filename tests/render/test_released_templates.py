import reporter
from tests.support import ROOT, extract_page_one, read_pdf_pages


def test_copies_of_released_templates_render():
    templates = ROOT / "tests/stored/release-1/templates"
    report = reporter.compare(ROOT / "examples/loan_book.toml", templates=templates)
    pages = read_pdf_pages(report.save("out"))
    assert report.results.recommendation.model in pages[0]
    assert "Reconciliation of rows" in " ".join(pages)


def test_drift_report_is_not_green_in_released_templates(scores_frame):
    templates = ROOT / "tests/stored/release-1/templates"
    frame = scores_frame.assign(y=None)
    page = extract_page_one(
        reporter.compare(frame, target="y", scores="good", templates=templates, format="html")
    )
    assert "Not assessed Performance" in page
    assert "Green" not in page
