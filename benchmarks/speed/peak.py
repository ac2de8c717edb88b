"""Runs `tfmirror` with these arguments, or with none only imports TensorFlow.

Its last line is the peak resident bytes of this process, and of the largest that it started.
"""

import resource
import sys
from importlib import import_module

if __name__ == "__main__":
    code = 0
    if sys.argv[1:]:
        code = import_module("interop.cli").main(sys.argv[1:])
    else:
        import_module("tensorflow")
    unit = 1 if sys.platform == "darwin" else 1024
    processes = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    print(*(unit * resource.getrusage(who).ru_maxrss for who in processes))
    sys.exit(code)
