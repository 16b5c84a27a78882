"""Run one trial, and say what happened in it."""
