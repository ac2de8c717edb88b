"""Runs `tfmirror` with these arguments, or with none only imports TensorFlow.

Its last line is the peak resident megabytes of this process, those of the largest that it started,
and the processor seconds of them all.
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
    own, started = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    seconds = own.ru_utime + own.ru_stime + started.ru_utime + started.ru_stime
    print(unit * own.ru_maxrss / 1e6, unit * started.ru_maxrss / 1e6, seconds)
    sys.exit(code)
