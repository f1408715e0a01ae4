"""Running methods side by side."""
