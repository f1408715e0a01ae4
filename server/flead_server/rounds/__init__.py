"""The round loop, and how each round's answers are collected."""
