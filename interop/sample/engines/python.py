"""The Python engine: the step from `pysample`, looped inside the graph.

One `Session.run` does a whole chunk of steps, and gives the same bits as the plain loop. That
holds while TensorFlow optimizes and runs the step as it does there. Each of these is faster and
changes the bits: a fixed batch size, data as constants, XLA.
"""

import platform
from dataclasses import asdict
from typing import Any

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.errors import EngineError
from interop.experiment.seeded import span_rows
from interop.experiment.spec import Experiment
from interop.runs.steps import Steps
from interop.system.quiet_tensorflow import import_tensorflow


class PythonTrainer:
    """Trains in a graph and a session of its own, so the process stays in eager mode."""

    name = "python"

    def __init__(self, experiment: Experiment, start: Tensors) -> None:
        self._tf = tf = import_tensorflow()
        from tensorflow.python.util._pywrap_util_port import IsMklEnabled

        from pysample.model import Model
        from pysample.optimizer import make_optimizer
        from pysample.train import session_config

        self.versions = {"python": platform.python_version(), "tensorflow": tf.__version__}
        self._experiment = experiment
        self._names = list(experiment.shapes)
        self._optimizer = make_optimizer(**asdict(experiment.optimizer))
        self._loops: dict[bool, list[Any]] = {}
        v1, data = tf.compat.v1, experiment.data
        with tf.Graph().as_default() as graph:
            activations = [layer.activation for layer in experiment.layers]
            self._model = Model({name: start[name] for name in self._names}, activations)
            feeds = {v1.placeholder(tf.float32, a.shape): a for a in (data.inputs, data.targets)}
            self._data = [tf.Variable(feed, trainable=False) for feed in feeds]
            self._slices = v1.placeholder(tf.int32, [None, 2, 2])
            initialize = v1.global_variables_initializer()
        config = session_config()
        # -1 runs each operation on the calling thread, which spares small steps the hand-overs.
        config.inter_op_parallelism_threads = -1
        if not IsMklEnabled():
            # It spares a small step a fifth of its time, but puts no oneDNN kernel in a loop.
            config.experimental.executor_type = "SINGLE_THREADED_EXECUTOR"
        self._session = v1.Session(graph=graph, config=config)
        self._run(initialize, feeds)

    def train(self, spans: Array) -> Array:
        return self._do_steps(spans, record=False)[0]

    def record(self, spans: Array) -> Steps:
        loss, *tensors = self._do_steps(spans, record=True)
        data, rows, count = self._experiment.data, span_rows(spans), len(self._names)
        return Steps(
            rows=spans[:, 1].astype(np.int64),
            inputs=data.inputs[rows],
            targets=data.targets[rows],
            weights=dict(zip(self._names, tensors[:count], strict=True)),
            loss=loss,
            gradients=dict(zip(self._names, tensors[count:], strict=True)),
        )

    def weights(self) -> Tensors:
        # What a session returns may share its memory with the variable.
        values = self._run(self._model.variables)
        return {name: value.copy() for name, value in zip(self._names, values, strict=True)}

    def close(self) -> None:
        self._session.close()

    def _do_steps(self, spans: Array, record: bool) -> list[Array]:
        if record not in self._loops:
            v1 = self._tf.compat.v1
            with self._session.graph.as_default():
                known = len(v1.global_variables())
                self._loops[record] = self._build_loop(record)
                # The first loop brings the optimizer's state into being; the second shares it.
                if state := v1.global_variables()[known:]:
                    self._run(v1.variables_initializer(state))
        # For each step, the arguments of `tf.slice`: (first row, 0) and (rows, every column).
        slices = np.stack([spans, np.broadcast_to([0, -1], spans.shape)], axis=2)
        return self._run(self._loops[record], {self._slices: slices})

    def _build_loop(self, record: bool) -> list[Any]:
        """Every step's loss and, to record, its weights and then its gradients, each stacked."""
        from pysample.train import build_step

        tf, model = self._tf, self._model
        count = tf.shape(self._slices)[0]

        def batch(index: Any) -> tuple[Any, Any]:
            begin, size = tf.unstack(tf.gather(self._slices, index))
            x, y = (tf.slice(columns, begin, size) for columns in self._data)
            x.set_shape([None, model.inputs])
            y.set_shape([None, model.outputs])
            return x, y

        # A batch of all the rows is the same at every step, so it is cut once, outside the loop.
        whole = self._experiment.batch_rows == len(self._experiment.data.inputs)
        constant = batch(0) if whole else None

        def body(index: Any, logs: list[Any]) -> tuple[Any, list[Any]]:
            x, y = constant or batch(index)
            with tf.control_dependencies([index]):
                weights = [variable.read_value() for variable in model.variables if record]
                with tf.control_dependencies(weights):
                    step = build_step(model, self._experiment.loss, self._optimizer, x, y)
            values = [step.loss, *weights, *(step.gradients if record else [])]
            logs = [log.write(index, value) for log, value in zip(logs, values, strict=True)]
            with tf.control_dependencies([step.update]):
                return index + 1, logs

        shapes = [(), *(2 * list(self._experiment.shapes.values()) if record else [])]
        logs = [tf.TensorArray(tf.float32, count, element_shape=shape) for shape in shapes]
        _, logs = tf.while_loop(
            lambda index, _: index < count, body, (0, logs), parallel_iterations=1
        )
        return [log.stack() for log in logs]

    def _run(self, fetches: Any, feeds: dict[Any, Array] | None = None) -> Any:
        try:
            return self._session.run(fetches, feeds)
        except self._tf.errors.OpError as error:
            cause = error.message.partition("\n")[0]
            raise EngineError(f"the python engine failed: {cause}") from None
