"""Keeps secrets out of all that is stored, printed or exported, and puts them back to run a case.

A secret is replaced by a reference to its variable. Searches run and compare the real values.
"""
