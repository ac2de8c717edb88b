"""The libraries of the `[export]` extra, which a plain install does not have."""

from collections.abc import Sequence
from importlib import import_module

from interop.base.errors import SetupError


def require_extra(
    purpose: str, otherwise: str = "", modules: Sequence[str] = ("onnx", "onnxruntime")
) -> None:
    for module in modules:
        try:
            import_module(module)
        except ImportError as error:
            raise SetupError(
                f"{purpose} needs the export libraries ({error}). Install them from the "
                f'tfmirror checkout with: pip install ".[export]"{otherwise}'
            ) from None
