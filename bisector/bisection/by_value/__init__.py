"""Searches for a change in a measured value, such as a time."""
