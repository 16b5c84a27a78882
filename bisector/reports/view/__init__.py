"""Build the one view of a run that every format renders."""
