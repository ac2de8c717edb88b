"""What keeps each of a benchmark's worker processes to one thread."""

THREAD_LIMITS = ("OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS")
