"""Reaching the server, and staying connected."""
