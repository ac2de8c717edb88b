"""The Nadam of Keras 2.11 and later, which computes otherwise in a graph than eagerly.

It keeps the product of all momenta so far, and means to extend it once a step. But it counts
the extensions in a Python number, which a trace raises once for each variable and then freezes.
So a graph extends the product for nearly every variable, at every step.
"""

from typing import Any

import tensorflow as tf

from interop.system.keras_versions import is_keras_2, is_legacy_optimizer, keras_of

EAGER = (
    "the port's Nadam extends its product of momenta once a step, as Keras 3 and eager code do; "
    "Keras 2's fit() does so once for each variable. If the original runs eagerly, call "
    "tf.config.run_functions_eagerly(True) before the check"
)


def depends_on_tracing(optimizer: Any) -> bool:
    if not is_keras_2(optimizer) or is_legacy_optimizer(optimizer):
        return False
    return isinstance(optimizer, keras_of(optimizer).optimizers.Nadam)


def as_in_fit(fresh: Any, variables: int) -> Any:
    """`fit` runs its second trace, since the first creates variables."""
    fresh._u_product_counter += variables
    return _with_its_product(fresh)


def as_if_eager(fresh: Any) -> Any:
    """For one trace, in which only the first variable extends the product."""
    update_step, is_first = fresh.update_step, True

    def counted(gradient: Any, variable: Any) -> None:
        nonlocal is_first
        # Not setattr, by which Keras would start to track the tensor.
        vars(fresh)["_u_product_counter"] = tf.identity(fresh.iterations) + (1 if is_first else 2)
        is_first = False
        update_step(gradient, variable)

    fresh.update_step, fresh.jit_compile = counted, False
    return _with_its_product(fresh)


def _with_its_product(fresh: Any) -> Any:
    """Keras leaves it out of the optimizer's `variables`, which are all that a replay keeps."""
    fresh._variables.append(fresh._u_product)
    return fresh
