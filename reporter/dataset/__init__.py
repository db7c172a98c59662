"""Convert a table to typed columns, and record every row that is excluded."""
