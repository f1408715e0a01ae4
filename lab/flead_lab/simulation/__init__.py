"""A study in one process, on pooled labels."""
