"""The PDF format. One worker process lays out the pages while another draws the figures."""

import gc
from collections.abc import Mapping
from concurrent.futures import wait
from contextlib import ExitStack

from reporter.exceptions import MissingLibraryError
from reporter.options import format_option
from reporter.render.page import Page
from reporter.render.pdf_worker import PDF_WORKERS, lay_out_pages, write_pdf
from reporter.render.registry import RenderedFile, Renderer


class PdfRenderer(Renderer):
    """Renders the report as tagged PDF/A-3a, with the results attached."""

    def start_rendering(self, page: Page, exit_stack: ExitStack) -> None:
        """Submit the layout, which needs only the sizes of the figures."""
        # A reused worker may have been started in another working directory.
        directory = page.template_directory and page.template_directory.absolute()
        self._worker = exit_stack.enter_context(PDF_WORKERS.acquire_worker())
        self._layout = self._worker.submit_call(lay_out_pages, page.template_variables, directory)

    def submit_drawings(self, page: Page, drawings: Mapping[str, str]) -> None:
        """Submit the painting of the pages, which the worker starts when the layout ends."""
        results_json, date = page.results_json, page.results.document.date
        self._painting = self._worker.submit_call(write_pdf, drawings, results_json, date)

    def finish_rendering(self, page: Page, drawings: Mapping[str, str]) -> RenderedFile:
        """Wait for both calls, and raise the layout's error in preference to the painting's."""
        wait([self._painting])
        try:
            self._layout.result()
        except MissingLibraryError as error:
            # Only this process knows how the caller spells an option.
            remedy = f"{error.remedy} To omit the PDF, use {format_option('format', 'html')}."
            raise MissingLibraryError(error.cause, remedy) from error
        content, warnings = self._painting.result()
        # The worker's automatic garbage collection is disabled.
        self._worker.submit_call(gc.collect)
        return RenderedFile(content, warnings)
