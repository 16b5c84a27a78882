"""Reads what a project allows, and writes an upgrade into its files."""
