"""Rendering of results as HTML, PDF, a workbook or plain text."""
