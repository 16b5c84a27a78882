"""Searches between two environments that the user describes."""
