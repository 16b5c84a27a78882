"""Searches the commits of a package with compiled parts, and compiles only where it must."""
