"""One view of a run, which every format renders."""
