"""Assertions on the pages and the links of a saved report."""

import re
from collections import Counter
from functools import lru_cache

import pypdf
import pypdfium2
import tinyhtml5
from pypdfium2 import raw

from reporter.document.blocks import Glossary

SIDE_MARGIN = 18 / 25.4 * 72
FOOTER_HEIGHT = 50
MIN_HEADING_SIZE = 8.5
POINTS_PER_PIXEL = 0.75
LABEL_PATTERN = r"(?:Table|Figure) (?:\d+|A)\.\d+"


def read_page_texts(directory):
    with pypdfium2.PdfDocument(directory / "report.pdf") as pdf:
        return [" ".join(page.get_textpage().get_text_bounded().split()) for page in pdf]


@lru_cache(maxsize=1)
def parse_pdf(directory):
    """Return a reader of the PDF, and the page index of each anchor, for consecutive checks."""
    reader = pypdf.PdfReader(directory / "report.pdf")
    return reader, {
        anchor: reader.get_destination_page_number(destination)
        for anchor, destination in reader.named_destinations.items()
    }


def check_page_layout(directory, first_body_page=2):
    """Assert that text fits the margins, and no page is half empty or ends in a heading.

    The last page, and those before `first_body_page`, which end in a forced break, may be empty.
    """
    with pypdfium2.PdfDocument(directory / "report.pdf") as pdf:
        for number, page in enumerate(pdf, 1):
            text_page = page.get_textpage()
            boxes = {
                index: text_page.get_charbox(index, loose=True)
                for index in range(text_page.count_chars())
                if chr(raw.FPDFText_GetUnicode(text_page, index)).strip()
            }
            assert min(box[0] for box in boxes.values()) > SIDE_MARGIN - 3, number
            assert max(box[2] for box in boxes.values()) < page.get_width() - SIDE_MARGIN + 1, (
                number
            )
            if first_body_page <= number < len(pdf):
                body = [index for index, box in boxes.items() if box[1] > FOOTER_HEIGHT]
                # The end of the last line, since a paragraph can start with a bold lead.
                last = max(body, key=lambda index: (-round(boxes[index][1]), boxes[index][2]))
                is_half_empty = boxes[last][1] >= 0.45 * page.get_height()
                assert not is_half_empty, f"page {number} is half empty"
                assert not is_heading(text_page, last), f"page {number} ends with a heading"


def check_page_breaks(directory, sections):
    """Assert that each heading is on the page of its first item, and each table part has a title.

    Return the number of tables that continue on another page.
    """
    reader, page_indices = parse_pdf(directory)
    for section in sections:
        items = [x for x in section.flatten_blocks() if getattr(x, "anchor", "")]
        if items and not any(isinstance(block, Glossary) for block in section.blocks):
            assert page_indices[section.key] == page_indices[items[0].anchor], section.title
    # The structure tree has a Table element for each part, with the page of that part.
    table_counts = Counter(iter_table_pages(reader.root_object["/StructTreeRoot"]))
    continuation_count = 0
    for index, page in enumerate(reader.pages):
        starts = [x for x in page_indices if x.startswith("table-") and page_indices[x] == index]
        if table_counts[page.indirect_reference.idnum] > len(starts):
            continuation_count += 1
            earlier = [
                x for x in page_indices if x.startswith("table-") and page_indices[x] < index
            ]
            number = max(earlier, key=compute_anchor_order).removeprefix("table-")
            with pypdfium2.PdfDocument(directory / "report.pdf") as pdf:
                text = pdf[index].get_textpage().get_text_bounded()
            assert re.search(f"^Table {number}\\s", text, re.MULTILINE), number
    return continuation_count


def check_contents(directory, sections):
    """Assert that the contents give the page number of each of `sections`."""
    text, (_, page_indices) = " ".join(read_page_texts(directory)[:2]), parse_pdf(directory)
    for section in sections:
        assert f"{section.number} {section.title} {page_indices[section.key] + 1} " in text


def compute_anchor_order(anchor):
    section, position = anchor.removeprefix("table-").split(".")
    return section.isalpha(), section.zfill(2), int(position)


def iter_table_pages(element):
    if element.get("/S") == "/Table":
        yield element.raw_get("/Pg").idnum
    elif element.get("/S") != "/P":
        for child in element["/K"]:
            if isinstance(child := child.get_object(), dict) and "/K" in child:
                yield from iter_table_pages(child)


def is_heading(text_page, index):
    font = text_page.get_textobj(index).get_font()
    size = raw.FPDFText_GetFontSize(text_page, index) * POINTS_PER_PIXEL
    return "Semi" in font.get_base_name() and size >= MIN_HEADING_SIZE


def check_cross_references(directory):
    """Assert that each link has one target in the HTML and the PDF, with the same label."""
    html = (directory / "report.html").read_text(encoding="utf-8")
    html = re.sub(r"<(style|svg)\b.*?</\1>", "", html, flags=re.DOTALL)
    root = tinyhtml5.parse(html, namespace_html_elements=False)
    elements = [element for element in root.iter() if element.get("id")]
    targets = {element.get("id"): "".join(element.itertext()) for element in elements}
    assert len(targets) == len(elements)
    page_texts, (_, page_indices) = read_page_texts(directory), parse_pdf(directory)
    for link in root.iter("a"):
        anchor = link.get("href").removeprefix("#")
        assert anchor in targets
        assert anchor in page_indices
        if re.fullmatch(LABEL_PATTERN, link.text):
            assert targets[anchor].startswith(f"{link.text}\u2002")
            assert f"{link.text} " in page_texts[page_indices[anchor]]
    labels = {text.partition("\u2002")[0] for text in targets.values()}
    assert set(re.findall(LABEL_PATTERN, " ".join(page_texts))) <= labels
