"""Connections with annotators: who is let in, and how messages reach them."""
