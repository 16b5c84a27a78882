"""Searches for a symptom that a trial shows or does not show, perhaps only now and then."""
