"""Writes and reads the stored format, and compares two runs."""
