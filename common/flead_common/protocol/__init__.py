"""What a client and the server say to each other, from a round's messages down to the bytes."""
