import os

# Before NumPy loads, as the command line does: BLAS threads only spin on matrices this small.
os.environ.setdefault("OMP_NUM_THREADS", "1")
