"""Export a folder that reproduces one cell without bisector."""
