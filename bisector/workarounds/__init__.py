"""Searches for a release, a variable or an argument with which a failing case works."""
