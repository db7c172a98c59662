"""The registry of formats, and the order of a renderer's steps."""

import subprocess
import sys

import pytest

from reporter.exceptions import MissingLibraryError
from reporter.render.registry import FORMATS, OutputFormat, RenderedFile, Renderer
from reporter.render.renderers import render_report
from tests.support import compute_results, make_scores_frame


@pytest.fixture(scope="module")
def results():
    return compute_results(make_scores_frame(), scores="good", title="Audit", sections=["gains"])


def test_registered_renderer(results, monkeypatch):
    class TitleRenderer(Renderer):
        def finish_rendering(self, page, drawings):
            return RenderedFile(page.results.document.title.encode(), ["Only the title."])

    monkeypatch.setitem(FORMATS, "txt", OutputFormat("title.txt", TitleRenderer))
    rendered = render_report(results, ["txt"])
    assert rendered.files["title.txt"] == b"Audit"
    assert rendered.warnings == ["Only the title."]
    assert "results.json" in rendered.files
    assert "report.html" not in rendered.files


def test_missing_library_falls_back_to_html(results, monkeypatch):
    events, error = [], MissingLibraryError("No library.", "Install it.")

    class FailingRenderer(Renderer):
        def start_rendering(self, page, exit_stack):
            events.append("start")
            exit_stack.callback(events.append, "close")

        def finish_rendering(self, page, drawings):
            events.append("finish")
            raise error

    monkeypatch.setitem(FORMATS, "txt", OutputFormat("title.txt", FailingRenderer))
    rendered = render_report(results, ["txt"])
    assert events == ["start", "finish", "close"]
    assert rendered.pdf_error is error
    assert "report.html" in rendered.files
    assert "title.txt" not in rendered.files


def test_background_work_is_submitted_before_any_format_finishes(results, monkeypatch):
    events = []

    class RecordingRenderer(Renderer):
        def submit_drawings(self, page, drawings):
            events.append(("submit", sorted(drawings)))

        def finish_rendering(self, page, drawings):
            events.append(("finish", sorted(drawings)))
            return RenderedFile(b"")

    for name in ("a", "b"):
        monkeypatch.setitem(FORMATS, name, OutputFormat(name, RecordingRenderer))
    render_report(results, ["a", "b"])
    assert events == [
        (step, ["gains", "lift"]) for step in ("submit", "submit", "finish", "finish")
    ]


def test_registry_imports_no_heavy_library():
    script = "import sys, reporter.render.registry; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not modules & {"numpy", "pydantic", "jinja2", "matplotlib", "weasyprint", "xlsxwriter"}
