"""Indexes, versions and locks. Nothing here runs uv or knows a backend."""
