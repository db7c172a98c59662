"""The report's content, independent of output format: `Results` in, sections of blocks out."""
