"""Build one view of a run, and render it in several formats."""
