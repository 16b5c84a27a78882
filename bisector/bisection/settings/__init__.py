"""Reads arguments and configuration as settings that can change one by one. It runs nothing."""
