"""The model that the closed form fits: an encoder's mean token, projected to a few dimensions, under a small head."""
