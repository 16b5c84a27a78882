"""Reads the many ways in which people describe an environment. Each reader returns a `Lock`."""
