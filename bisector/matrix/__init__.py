"""Reads matrix files and expands them to cells."""
