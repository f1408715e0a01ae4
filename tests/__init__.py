import os

# On the tests' tiny matrices, BLAS threads mostly wait for each other: with two, an audit takes five times the CPU.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
