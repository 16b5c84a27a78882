"""The backend that uses a Docker engine."""
