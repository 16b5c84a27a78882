"""Running one trial, and saying what happened in it."""
