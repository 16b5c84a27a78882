"""Finds the newest environment in which a suite passes, and the cause of all that holds it back."""
