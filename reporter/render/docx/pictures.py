"""The pictures of the Word file. Word needs a raster image, so each SVG is converted to PNG."""

import base64
import io
import itertools
from pathlib import Path
from xml.etree import ElementTree

import resvg_py
from docx.parts.document import DocumentPart
from fontTools.ttLib import TTFont
from markupsafe import Markup
from PIL import Image, ImageOps

from reporter.document.charts import Style
from reporter.render.docx.markup import EMPTY, build_run
from reporter.render.fonts import FONT_FILES, read_font
from reporter.render.images import convert_for_pdfa
from reporter.render.templating import SWATCH_SIZE, build_svg, draw_swatch_shapes, sanitize_text

PIXELS_PER_POINT = 4
"""288 dots per inch."""
EMUS_PER_POINT = 12_700
MAX_LOGO_SIZE = (140, 42)
"""In points."""

_SVG_MEDIA_TYPE = "image/svg+xml"
_RASTER_URL_PREFIXES = ("data:image/png", "data:image/jp", "data:image/gif", "data:image/webp")
_PICTURE = Markup(
    '<w:r><w:drawing><wp:inline distT="0" distB="0" distL="0" distR="0">'
    '<wp:extent cx="{width}" cy="{height}"/>'
    '<wp:docPr id="{id}" name="Picture {id}" descr="{alt_text}"/>'
    '<wp:cNvGraphicFramePr><a:graphicFrameLocks noChangeAspect="1"/></wp:cNvGraphicFramePr>'
    '<a:graphic><a:graphicData uri="http://schemas.openxmlformats.org/drawingml/2006/picture">'
    '<pic:pic><pic:nvPicPr><pic:cNvPr id="{id}" name="Picture {id}"/><pic:cNvPicPr/></pic:nvPicPr>'
    '<pic:blipFill><a:blip r:embed="{relationship_id}"/><a:stretch><a:fillRect/></a:stretch>'
    '</pic:blipFill><pic:spPr><a:xfrm><a:off x="0" y="0"/><a:ext cx="{width}" cy="{height}"/>'
    '</a:xfrm><a:prstGeom prst="rect"/></pic:spPr></pic:pic>'
    "</a:graphicData></a:graphic></wp:inline></w:drawing></w:r>"
)


class PictureStore:
    """Adds pictures to a document, and returns the runs that show them."""

    def __init__(self, part: DocumentPart, font_directory: Path) -> None:
        """Write the bundled fonts to `font_directory` as TrueType, since resvg reads no WOFF."""
        self.warnings: list[str] = []
        self._part = part
        self._picture_ids = itertools.count(1)
        self._relationship_ids: dict[str, str] = {}
        self._font_paths = []
        for weight, file_name in FONT_FILES.items():
            font = TTFont(io.BytesIO(read_font(file_name)))
            font.flavor = None
            self._font_paths.append(str(font_directory / f"{weight}.ttf"))
            font.save(self._font_paths[-1])
        self._code_points = set(font.getBestCmap())

    def add_svg(
        self, svg: str, width: float, height: float, alt_text: str, background: str | None = None
    ) -> Markup:
        """Return a picture of `svg`, which the report drew. The size is in points."""
        if svg not in self._relationship_ids:
            # Scanning the system's fonts takes longer than drawing.
            needs_system_fonts = not self._code_points.issuperset(map(ord, set(svg) - {"\n"}))
            pixel_width = round(width * PIXELS_PER_POINT)
            png = self._rasterize(svg, pixel_width, needs_system_fonts, background=background)
            self._relationship_ids[svg] = self._add_png(png)
        return self._build_run(self._relationship_ids[svg], width, height, alt_text)

    def add_swatch(self, style: Style) -> Markup:
        """Return the legend key of `style`, and a no-break space."""
        svg = build_svg(*SWATCH_SIZE, draw_swatch_shapes(style))
        return self.add_svg(svg, *SWATCH_SIZE, "Legend key") + build_run("\u00a0")

    def add_logo(self, data_url: str, alt_text: str) -> Markup:
        """Return a picture of the logo; or nothing, with a warning, if it cannot be decoded."""
        header, _, encoded = data_url.partition(",")
        try:
            content = base64.b64decode(encoded)
            if _SVG_MEDIA_TYPE in header:
                pixel_width, pixel_height = (side * PIXELS_PER_POINT for side in MAX_LOGO_SIZE)
                svg = self._remove_external_images(content)
                content = self._rasterize(svg, pixel_width, True, pixel_height)
            content, _ = convert_for_pdfa(content, "image/png")
            # Encoding it again applies the orientation, and drops metadata such as the author.
            with Image.open(io.BytesIO(content), formats=("JPEG", "PNG")) as original:
                image = ImageOps.exif_transpose(original).convert("RGBA")
        except (OSError, SyntaxError, ValueError, LookupError, Image.DecompressionBombError):
            self.warnings.append("The logo cannot be decoded, so report.docx omits it. Use a PNG.")
            return EMPTY
        max_width, max_height = MAX_LOGO_SIZE
        scale = min(max_width / image.width, max_height / image.height)
        width, height = scale * image.width, scale * image.height
        image.thumbnail((2 * max_width * PIXELS_PER_POINT, 2 * max_height * PIXELS_PER_POINT))
        buffer = io.BytesIO()
        image.save(buffer, "PNG", icc_profile=None)
        return self._build_run(self._add_png(buffer.getvalue()), width, height, alt_text)

    def _remove_external_images(self, content: bytes) -> str:
        """Return the SVG `content` without the references that resvg would read from disk."""
        root = ElementTree.fromstring(content)
        for element in root.iter():
            if element.tag.rpartition("}")[2] not in ("image", "feImage"):
                continue
            for name, url in list(element.attrib.items()):
                if name.endswith("href") and not url.startswith(_RASTER_URL_PREFIXES):
                    del element.attrib[name]
                    self.warnings.append(
                        "The logo refers to an image that is not an embedded PNG or JPEG, "
                        "which report.docx omits. Embed it as a data: URL."
                    )
        return ElementTree.tostring(root, encoding="unicode")

    def _rasterize(
        self,
        svg: str,
        width: int,
        needs_system_fonts: bool,
        height: int | None = None,
        background: str | None = None,
    ) -> bytes:
        """Return `svg` as a PNG that fits `width` and `height`, in pixels."""
        png: bytes = resvg_py.svg_to_bytes(
            svg_string=sanitize_text(svg),
            width=width,
            height=height,
            background=background,
            dpi=96,
            font_files=self._font_paths,
            font_family="Inter",
            serif_family="Inter",
            sans_serif_family="Inter",
            skip_system_fonts=not needs_system_fonts,
        )
        return png

    def _add_png(self, png: bytes) -> str:
        relationship_id, _ = self._part.get_or_add_image(io.BytesIO(png))
        return relationship_id

    def _build_run(
        self, relationship_id: str, width: float, height: float, alt_text: str
    ) -> Markup:
        return _PICTURE.format(
            id=next(self._picture_ids),
            relationship_id=relationship_id,
            width=round(width * EMUS_PER_POINT),
            height=round(height * EMUS_PER_POINT),
            alt_text=sanitize_text(alt_text),
        )
