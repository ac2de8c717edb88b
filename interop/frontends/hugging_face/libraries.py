"""Imports Hugging Face's libraries, keeps them quiet, and turns their errors into one line."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from types import ModuleType

from interop.base.errors import InputError, SetupError, TfmirrorError
from interop.frontends.users_code import gist
from interop.system.collector import importing_framework


def require(module: str) -> ModuleType:
    """One of the `[hf]` extra's."""
    if module in sys.modules and sys.modules[module] is not None:
        return sys.modules[module]
    os.environ.setdefault("USE_TF", "0")  # Older versions of transformers would import it.
    try:
        with importing_framework():
            return import_module(module)
    except ImportError as error:
        raise SetupError(
            f"a Hugging Face model needs {error.name or module}. Install it from the tfmirror "
            'checkout with: pip install ".[hf]"'
        ) from None


@contextmanager
def quiet() -> Iterator[None]:
    """Only a download shows its progress."""
    logging, hub = require("transformers").utils.logging, require("huggingface_hub.utils")
    verbosity, hub_verbosity = logging.get_verbosity(), hub.logging.get_verbosity()
    logging.set_verbosity(logging.CRITICAL)
    hub.logging.set_verbosity(logging.CRITICAL)
    hook = logging.set_tqdm_hook(lambda _, args, kwargs: logging.EmptyTqdm(*args, **kwargs))
    try:
        # Standard output is the verdict's.
        with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
            yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(verbosity)
        hub.logging.set_verbosity(hub_verbosity)


@contextmanager
def loading(what: str) -> Iterator[None]:
    """`what` is such as "the tokenizer of hf:gpt2"."""
    try:
        with quiet():
            yield
    except (MemoryError, TfmirrorError):
        raise
    except ImportError as error:
        first_sentence = gist(error).partition(". ")[0]
        raise SetupError(f"{what} needs a package: {first_sentence}") from None
    except Exception as error:  # The libraries raise what they like.
        if "trust_remote_code" in str(error):
            raise remote_code(what) from None
        raise InputError(f"{what} cannot be loaded: {gist(error)}") from None


def remote_code(what: str) -> InputError:
    return InputError(
        f"{what} needs code of its own, which is never run. If you trust it, load it in a "
        "function, and give that as FILE.py:FUNCTION"
    )
