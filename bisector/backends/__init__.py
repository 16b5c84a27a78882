"""Backends run commands, either on this machine or in a container."""
