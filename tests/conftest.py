import os

from hypothesis import settings

from interop.quiet_tensorflow import QUIET_CPU

os.environ.update(QUIET_CPU)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
