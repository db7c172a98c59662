"""The block tree as text. After an intended change, review `pytest --snapshot-update`'s diff."""

import textwrap

import pytest

from reporter.document.blocks import Figure, Glossary, Heading, Paragraph, Table
from reporter.document.sections import build_sections
from tests.support import compute_results, make_features_frame

pytestmark = pytest.mark.locked
MACHINE_DEPENDENT_TITLES = ("How to repeat this report", "Checksums of the inputs")


def describe_block(block):
    match block:
        case Table() if block.title not in MACHINE_DEPENDENT_TITLES:
            yield f"Table: {block.title}"
            rows = [[f"{cell.text} {cell.detail}".strip() for cell in row] for row in block.rows]
            yield from ("  " + " | ".join(row) for row in (block.header, *rows) if row)
            yield from textwrap.wrap(block.notes, 96, initial_indent="  ", subsequent_indent="  ")
        case Figure():
            legend = ", ".join(text for _, text in block.legend)
            yield f"Figure: {block.title} [{block.chart.x.title} / {block.chart.y.title}] {legend}"
        case Paragraph():
            yield from textwrap.wrap(f"{block.lead} {block.text}".strip(), 96)
        case Heading():
            yield f"## {block.text}"
        case Glossary():
            yield f"Glossary: {', '.join(block.terms)}"


def describe_sections(sections):
    summary = sections[0].extras
    lines = [summary.verdict.headline, *textwrap.wrap(summary.verdict.body, 96)]
    lines += [*(" | ".join(tile) for tile in summary.tiles), summary.next_step]
    for section in sections:
        lines.append(f"# {section.title}")
        lines += [
            line.rstrip() for block in section.flatten_blocks() for line in describe_block(block)
        ]
    return "\n".join(lines)


def test_monitoring_report(monitoring_sections, snapshot):
    assert describe_sections(monitoring_sections) == snapshot


def test_cost_report(frame, snapshot):
    results = compute_results(frame, scores=["new", "old"], cost_fp=1, cost_fn=4)
    assert describe_sections(build_sections(results)) == snapshot


def test_multiclass_training_report(snapshot):
    results = compute_results(make_features_frame(600, classes=3), models=["logistic", "tree"])
    assert describe_sections(build_sections(results)) == snapshot
