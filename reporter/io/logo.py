"""Reading and validating the logo file."""

import io
from pathlib import Path
from xml.etree import ElementTree

from reporter.exceptions import ConfigError, summarize_error
from reporter.files import build_data_url

MAX_LOGO_BYTES = 500_000
_RASTER_SIGNATURES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg"}
_REMEDY = f"Use a PNG, JPEG or SVG file of at most {MAX_LOGO_BYTES // 1000} KB as the logo."


def read_logo(path: Path) -> str:
    """Return the unmodified content of the image at `path` as a data URL."""
    # Import lazily so that a run without a logo starts its PDF sooner.
    from PIL import Image

    try:
        with path.open("rb") as file:
            content = file.read(MAX_LOGO_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"The logo {path} cannot be read: {summarize_error(error)}.", _REMEDY
        ) from error
    if len(content) > MAX_LOGO_BYTES:
        raise ConfigError(
            f"The logo {path} is too large: it exceeds {MAX_LOGO_BYTES:,} bytes.", _REMEDY
        )
    try:
        for signature, media_type in _RASTER_SIGNATURES.items():
            if content.startswith(signature):
                Image.open(io.BytesIO(content)).load()
                return build_data_url(media_type, content)
        if b"<svg" in content and ElementTree.fromstring(content).tag.endswith("svg"):
            return build_data_url("image/svg+xml", content)
    except (OSError, SyntaxError, ValueError, LookupError, Image.DecompressionBombError) as error:
        raise ConfigError(f"The logo {path} is corrupt, and cannot be decoded.", _REMEDY) from error
    raise ConfigError(f"The logo {path} is not a PNG, JPEG or SVG image.", _REMEDY)
