"""Builds packages from a commit, an sdist or a project's folder."""
