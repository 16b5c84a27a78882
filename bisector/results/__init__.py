"""The stored format: writing it, reading it, and comparing two runs."""
