"""Environments of conda's own packages, which rattler solves and installs."""
