"""Decides what makes a trial good, bad or no evidence."""
