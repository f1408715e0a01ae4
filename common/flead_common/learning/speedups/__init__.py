"""Ways to train with less time or memory."""
