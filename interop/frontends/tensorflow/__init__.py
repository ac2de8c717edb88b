"""Keras models and `tf.Module`s as references: the user's own step, traced and run in float64.

Importing a module of this package imports TensorFlow.
"""

from interop.system.quiet_tensorflow import import_tensorflow

import_tensorflow()
