"""The Word format: an editable document with the content of the PDF."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from reporter.document.blocks import Section
from reporter.document.front_matter import build_cover_fields
from reporter.render.docx.blocks import BlockConverter
from reporter.render.docx.markup import EMPTY
from reporter.render.docx.package import (
    TEXT_WIDTH,
    create_document,
    replace_children,
    serialize_document,
)
from reporter.render.docx.pictures import PictureStore
from reporter.render.docx.styles import build_styles
from reporter.render.docx.summary import build_cover, build_summary
from reporter.render.page import Page
from reporter.render.registry import RenderedFile, Renderer


class DocxRenderer(Renderer):
    """Renders the report as a Word file. The user's templates do not apply."""

    def finish_rendering(self, page: Page, drawings: Mapping[str, str]) -> RenderedFile:
        """Return the file, with each of `drawings` as a PNG."""
        metadata, variables = page.results.document, page.template_variables
        sections = cast(Sequence[Section], variables["sections"])
        tints, long_date = cast(Sequence[str], variables["tints"]), str(variables["long_date"])
        document = create_document(metadata, long_date)
        with TemporaryDirectory() as font_directory:
            pictures = PictureStore(document.part, Path(font_directory))
            converter = BlockConverter(pictures, drawings, tints)
            body = EMPTY
            if metadata.layout == "full":
                fields = build_cover_fields(page.results)
                body += build_cover(converter, metadata, long_date, fields)
            body += build_summary(converter, sections, metadata, long_date)
            for index, section in enumerate(sections[1:]):
                # In the standard layout, the contents start the page after the summary.
                follows_summary = index == 0 and metadata.layout != "standard"
                body += converter.convert_section(section, starts_page=follows_summary)
        replace_children(document.element.body, body)
        replace_children(document.styles.element, build_styles(metadata.accent, tints, TEXT_WIDTH))
        replace_children(document.part.numbering_part.element, converter.markdown.build_numbering())
        return RenderedFile(serialize_document(document), list(dict.fromkeys(pictures.warnings)))
