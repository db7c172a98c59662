"""The Word format. Only `renderer` is used outside this package, and it needs the `docx` extra."""
