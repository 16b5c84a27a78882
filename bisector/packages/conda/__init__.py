"""Conda's packages: how they are named, where they come from, and which builds there are."""
