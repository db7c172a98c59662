"""The Word package around the body: page setup, header, footer, properties and the ZIP file."""

import datetime
import io
import zipfile

import docx
from docx.document import Document
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.oxml.xmlchemy import BaseOxmlElement
from docx.shared import Mm
from markupsafe import Markup

from reporter.render.docx.markup import TAB, build_field, build_paragraph, build_run
from reporter.render.templating import sanitize_text
from reporter.results.metadata import DocumentMetadata

TEXT_WIDTH_MM = 174
TEXT_WIDTH = Mm(TEXT_WIDTH_MM).twips
PAPER_SIZES_MM = {"A4": (210, 297), "Letter": (215.9, 279.4)}
MAX_PROPERTY_LENGTH = 255
"""python-docx rejects a longer core property."""

_NAMESPACES = nsdecls("w", "wp", "a", "pic", "r")
_ZIP_TIMESTAMP = (1980, 1, 1, 0, 0, 0)
# The compatibility mode of current Word versions; python-docx's template has that of Word 2010.
_SETTINGS = Markup(
    '<w:compat><w:compatSetting w:name="compatibilityMode" '
    'w:uri="http://schemas.microsoft.com/office/word" w:val="15"/></w:compat>'
)
_USED_RELATIONSHIP_TYPES = {
    RELATIONSHIP_TYPE.OFFICE_DOCUMENT,
    RELATIONSHIP_TYPE.CORE_PROPERTIES,
    RELATIONSHIP_TYPE.STYLES,
    RELATIONSHIP_TYPE.SETTINGS,
    RELATIONSHIP_TYPE.NUMBERING,
    RELATIONSHIP_TYPE.THEME,
}


def create_document(metadata: DocumentMetadata, long_date: str) -> Document:
    """Return an empty document with the paper, header, footer and properties of `metadata`."""
    document = docx.Document()
    # The template has a thumbnail, statistics and a bibliography that do not describe the report.
    for relationships in (document.part.package.rels, document.part.rels):
        for relationship_id, relationship in list(relationships.items()):
            if relationship.reltype not in _USED_RELATIONSHIP_TYPES:
                del relationships[relationship_id]
    replace_children(document.settings.element, _SETTINGS)
    _set_up_pages(document, metadata, long_date)
    _set_core_properties(document, metadata)
    return document


def replace_children(parent: BaseOxmlElement, children: Markup) -> None:
    """Replace the content of `parent`, except for the page setup that ends a body."""
    fragment = parse_xml(f"<w:body {_NAMESPACES}>{children}</w:body>")
    parent[:] = [*fragment, *parent.xpath("w:sectPr")]


def serialize_document(document: Document) -> bytes:
    """Return the file, which does not depend on the time or the operating system."""
    original, normalized = io.BytesIO(), io.BytesIO()
    document.save(original)
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(normalized, "w") as target:
        # "[Content_Types].xml" sorts first, where file type detection expects it.
        for name in sorted(source.namelist()):
            entry = zipfile.ZipInfo(name, _ZIP_TIMESTAMP)
            entry.create_system = 0
            target.writestr(entry, source.read(name), zipfile.ZIP_DEFLATED)
    return normalized.getvalue()


def _set_up_pages(document: Document, metadata: DocumentMetadata, long_date: str) -> None:
    section, (width, height) = document.sections[0], PAPER_SIZES_MM[metadata.paper]
    section.page_width, section.page_height = Mm(width), Mm(height)
    section.left_margin = section.right_margin = Mm((width - TEXT_WIDTH_MM) / 2)
    section.top_margin, section.bottom_margin = Mm(19), Mm(18)
    section.header_distance = section.footer_distance = Mm(10)
    section.different_first_page_header_footer = True
    marking = TAB + build_run(metadata.marking or "", "Strong")
    page_number = build_run("page ") + build_field("PAGE", "1")
    page_count = build_run(" of ") + build_field("NUMPAGES", "1")
    footer = build_paragraph(build_run(long_date) + TAB + page_number + page_count, "Footer")
    for story, content in (
        (section.header, build_paragraph(build_run(metadata.title) + marking, "Header")),
        (section.first_page_header, build_paragraph(marking, "Header")),
        (section.footer, footer),
        (section.first_page_footer, build_paragraph("") if metadata.layout == "full" else footer),
    ):
        story.is_linked_to_previous = False
        replace_children(story.part.element, content)


def _set_core_properties(document: Document, metadata: DocumentMetadata) -> None:
    properties = document.core_properties
    properties.title = sanitize_text(metadata.title)[:MAX_PROPERTY_LENGTH]
    properties.author = sanitize_text(metadata.organisation or "")[:MAX_PROPERTY_LENGTH]
    properties.last_modified_by = "model-reporter"
    properties.comments = ""
    properties.language = "en-GB"
    timestamp = datetime.datetime.combine(metadata.date, datetime.time(), datetime.UTC)
    properties.created = properties.modified = timestamp
