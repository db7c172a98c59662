"""Conversion of images for PDF/A, which forbids interpolation and, with sRGB output, CMYK."""

import io
from contextlib import suppress
from xml.etree import ElementTree

from PIL import Image, ImageCms, ImageOps

NO_INTERPOLATION = "image-rendering: crisp-edges !important"


def convert_for_pdfa(content: bytes, media_type: str) -> tuple[bytes, str]:
    """Return the content and media type to embed. WeasyPrint reports what cannot be decoded."""
    with suppress(OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        if media_type == "image/svg+xml":
            return _disable_interpolation(content), media_type
        with Image.open(io.BytesIO(content), formats=("JPEG", "PNG", "TIFF")) as image:
            if image.mode == "CMYK":
                return _encode_png(_convert_to_srgb(ImageOps.exif_transpose(image))), "image/png"
            if image.mode == "I;16":
                # WeasyPrint would embed the 16-bit samples as 8-bit ones.
                scaled = ImageOps.exif_transpose(image).point(lambda sample: sample / 257)
                return _encode_png(scaled.convert("L")), "image/png"
    return content, media_type


def _disable_interpolation(svg: bytes) -> bytes:
    """Style each `<image>` in `svg`, since the page's stylesheets do not apply inside it."""
    if b"data:" not in svg:
        return svg
    root = ElementTree.fromstring(svg)
    for element in root.iterfind(".//{*}image"):
        element.set("style", f"{element.get('style', '')};{NO_INTERPOLATION}")
    return ElementTree.tostring(root)


def _convert_to_srgb(image: Image.Image) -> Image.Image:
    if profile := image.info.get("icc_profile"):
        # As in a browser, an invalid color profile is ignored.
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            converted = ImageCms.profileToProfile(
                image, io.BytesIO(profile), srgb, outputMode="RGB"
            )
            assert converted is not None
            return converted
    return image.convert("RGB")


def _encode_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", icc_profile=None)
    return buffer.getvalue()
