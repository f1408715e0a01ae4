"""What both sides need to run Flower's SecAgg+: its numbers, its masks, and its steps as messages."""
