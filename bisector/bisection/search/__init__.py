"""Decides which candidate to try next and when to stop, with pure functions of the evidence."""
