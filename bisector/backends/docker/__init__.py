"""This backend uses a Docker engine."""
