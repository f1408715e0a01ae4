"""The rules of a round, with no I/O: who is asked, how it stands, and what comes next."""
