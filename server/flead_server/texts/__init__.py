"""The texts that a study hands out: its batches, who has which, how far they are, and the open sample."""
