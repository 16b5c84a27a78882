"""Readers of the ways in which people describe an environment. Each gives a `Lock`."""
