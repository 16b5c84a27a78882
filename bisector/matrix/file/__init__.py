"""Reads a matrix file: its YAML, its schema, and the files that it names."""
