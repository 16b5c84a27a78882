"""Turns a recipe into a verified, cached environment."""
