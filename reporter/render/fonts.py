"""The fonts that are bundled with the templates."""

from importlib.resources import files

FONT_FILES = {400: "Inter-Regular.woff", 600: "Inter-SemiBold.woff"}
"""File names by CSS font weight."""
FONT_URLS = {weight: f"font:{file_name}" for weight, file_name in FONT_FILES.items()}
"""The URLs under which the PDF's fetcher serves the fonts."""


def read_font(file_name: str) -> bytes:
    """Return the content of one of `FONT_FILES`."""
    return files("reporter_templates").joinpath("fonts", file_name).read_bytes()
