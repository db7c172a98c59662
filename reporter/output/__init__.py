"""Write and deliver a rendered report: its directory, checksums, exports and email."""
