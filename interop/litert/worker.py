"""The process in which LiteRT's interpreter runs. `runtime.py` starts it and sends it requests."""

import os
import pickle
import queue
import sys
import threading
from collections.abc import Sequence
from typing import Any

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from interop.base.arrays import Array


class _Session:
    def __init__(self, content: bytes, with_xnnpack: bool, has_state: bool) -> None:
        self._content, self._with_xnnpack, self._has_state = content, with_xnnpack, has_state
        self._shapes: dict[int, tuple[int, ...]] | None = None
        """Of the inputs in the last run, unless it failed or left some state behind."""
        self._interpreter: Any = self._new_interpreter()

    def _new_interpreter(self) -> Any:
        kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        return Interpreter(
            model_content=self._content,
            experimental_op_resolver_type=OpResolverType.AUTO if self._with_xnnpack else kernels,
        )

    def prepare(self) -> None:
        """For the shapes that the file declares."""
        self._interpreter.allocate_tensors()

    def run(self, fed: dict[int, Array], wanted: Sequence[int]) -> dict[int, Array]:
        interpreter, earlier = self._interpreter or self._new_interpreter(), self._shapes or {}
        self._interpreter = self._shapes = None
        shapes = {tensor: values.shape for tensor, values in fed.items()}
        if shapes != earlier:
            for tensor, shape in shapes.items():
                if shape != earlier.get(tensor):
                    interpreter.resize_tensor_input(tensor, shape)
            interpreter.allocate_tensors()
        for tensor, values in fed.items():
            interpreter.set_tensor(tensor, values)
        interpreter.invoke()
        found = {tensor: interpreter.get_tensor(tensor) for tensor in wanted}
        if not self._has_state:
            self._interpreter, self._shapes = interpreter, shapes
        return found


def _answer(sessions: dict[int, _Session], method: str, key: int, *arguments: Any) -> Any:
    """A request opens a session, closes one, or calls one of its methods."""
    if method == "open":
        sessions[key] = _Session(*arguments)
    elif method == "close":
        del sessions[key]
    else:
        return getattr(sessions[key], method)(*arguments)
    return None


def _listen(requests: "queue.SimpleQueue[Any]") -> None:
    """In a thread, so that the process ends with its parent even while a kernel hangs."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def main() -> None:
    sessions, requests = dict[int, _Session](), queue.SimpleQueue[Any]()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # What the runtime prints must not land among them.
        refusal, result = None, None
        while True:
            pickle.dump((refusal, result), answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
            method, arguments = requests.get()
            try:
                refusal, result = None, _answer(sessions, method, *arguments)
            except (RuntimeError, ValueError, MemoryError) as error:
                refusal, result = str(error) or type(error).__name__, None


if __name__ == "__main__":
    main()
