"""The kinds of suspect. Each can put a value into a cell and read it back from an environment."""
