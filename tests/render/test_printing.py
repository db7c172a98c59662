"""The PDF's input, and its independence of the template directory and of earlier reports."""

import pickle
import random
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import pdfplumber
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import reporter
from reporter.render.page import Page
from reporter.render.templating import render_template
from tests.gallery import build_other_scripts_report
from tests.support import ROOT, make_scores_frame, read_directory_bytes, read_pdf_pages

ALL_MARKDOWN_ELEMENTS = """# Heading
*Slanted*, **bold**, `code`, a [link](https://example.com) and a break\\
here.

> Quoted

---
- one
  - two
    - three
      1. four

1. first
   - second

```
a   block
```

| Left | Right |
|---|--:|
| a long cell | 1 |
"""


def make_commentary_report():
    Image.new("RGB", (120, 40)).save("logo.png")
    options = {
        "commentary": {"summary": ALL_MARKDOWN_ELEMENTS, "data": ALL_MARKDOWN_ELEMENTS},
        "logo": "logo.png",
    }
    return reporter.compare(
        make_scores_frame(), target="y", scores="good", marking="Confidential", **options
    )


def make_line_break_report():
    """Return a report with phrases in many styles and widths, and every kind of line break."""
    tokens = ["1,111", "i" * 90, "W" * 30, "hy\u00adphen\u00adated", "no\u00a0break", "a-b", "of"]
    choose = random.Random(1).choices
    phrases = [" ".join(choose(tokens, k=length)) for length in (1, 1, 2, 3, 5, 8, 13, 21)]
    phrases.append("new\u2029paragraph")
    markups = ["{}", "**{}**", "*{}*", "`{}`", "[{}](https://example.com)"]
    texts = [markup.format(phrase) for phrase in phrases for markup in markups]
    tables = [f"|{'a|' * n}\n|{'-|' * n}\n|{'|'.join(choose(texts, k=n))}|" for n in range(1, 9)]
    block = "\n".join(["```", *phrases, "```"])
    commentary = {"data": "\n\n".join([*texts, *tables, block])}
    return reporter.compare(
        make_scores_frame(), target="y", scores="good", sections=["data"], commentary=commentary
    )


@pytest.mark.parametrize(
    "make_report",
    [
        make_commentary_report,
        make_line_break_report,
        pytest.param(build_other_scripts_report, marks=pytest.mark.locked),
    ],
)
def test_empty_template_directory_changes_nothing(make_report):
    built_in_directory = make_report().save("built-in")
    Path("empty").mkdir()
    custom_directory = reporter.Report.load(built_in_directory, templates="empty").save("custom")
    assert read_pdf_pages(custom_directory) == read_pdf_pages(built_in_directory)
    built_in, custom = map(read_directory_bytes, (built_in_directory, custom_directory))
    # In the PDF, a section's anchor is on another element.
    assert {name for name in built_in if built_in[name] != custom[name]} <= {
        "report.pdf",
        "SHA256SUMS",
    }
    assert built_in["report.pdf"].count(b"/ID [") == 1


@pytest.fixture(scope="module")
def monitoring_results():
    return reporter.compare(ROOT / "examples/loan_book.toml").results


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("<>&\"'[]#;`*\n\r\0")))
def test_user_text_cannot_break_markup(monitoring_results, text):
    fields = {"title": text, "organisation": text, "commentary": {"data": text}}
    document = monitoring_results.document.model_copy(update=fields | {"sections": ["data"]})
    page = Page(monitoring_results.model_copy(update={"document": document}))
    variables = page.template_variables | {"is_built_in_pdf": False, "on_screen": False}
    html = render_template("report.html", **variables, fonts={})
    # An XML parser rejects the unbalanced tags that an HTML parser would repair.
    assert len(ET.fromstring(html).findall(".//h1")) == 1


def test_worker_imports_neither_pydantic_nor_numpy(monitoring_results):
    script = (
        "import pickle, sys; from reporter.render import pdf_worker;"
        "pdf_worker.lay_out_pages(pickle.load(sys.stdin.buffer), None); print(*sys.modules)"
    )
    variables = pickle.dumps(Page(monitoring_results).template_variables)
    modules = set(subprocess.check_output([sys.executable, "-c", script], input=variables).split())
    assert b"weasyprint" in modules
    assert not modules & {b"pydantic", b"numpy"}


def test_custom_font_does_not_reach_next_report():
    report = reporter.compare(make_scores_frame(), target="y", scores="good", sections=["summary"])
    directory = report.save("before")
    Path("templates").mkdir()
    Path("templates/fonts.css").write_text(
        "@font-face { font-family: Inter; font-weight: 400; src: url({{ fonts[600] }}) }"
    )
    custom_directory = reporter.Report.load(directory, templates="templates").save("custom")
    with pdfplumber.open(custom_directory / "report.pdf") as pdf:
        assert len({char["fontname"] for char in pdf.pages[0].chars}) == 1
    assert read_directory_bytes(report.save("after")) == read_directory_bytes(directory)
