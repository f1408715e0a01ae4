"""The kinds of task: each one's inputs and model."""
