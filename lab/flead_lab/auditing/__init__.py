"""`flead audit`: how many labels a server that knows the texts recovers, and what hiding them costs."""
