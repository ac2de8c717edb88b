"""A model's files: in a folder, or on the hub and in its cache."""

import json
from pathlib import Path
from typing import Any

from interop.base.errors import InputError, SetupError
from interop.frontends.hugging_face.libraries import quiet, require
from interop.frontends.users_code import gist
from interop.text.names import quoted

PREFIX = "hf:"
_CONFIG = "config.json"


class Repository:
    def __init__(self, source: str) -> None:
        self.source = source
        name = source.removeprefix(PREFIX)
        if not name:
            raise InputError(
                f"name a model or a folder after {PREFIX}, as in hf:microsoft/resnet-50"
            )
        folder = Path(name).expanduser()
        self.is_folder = folder.is_dir()
        self.name = str(folder) if self.is_folder else name
        """As the libraries take it."""
        self.folder = folder if self.is_folder else self._download_config().parent
        self.revision = None if self.is_folder else self.folder.name
        """The commit that all files come from."""

    def file(self, name: str) -> Path | None:
        """None if it has no such file. Offline, it has only those in the cache."""
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"{self.source} names a file outside itself: {quoted(name)}")
        if (self.folder / name).is_file():
            return self.folder / name
        if self.is_folder:
            return None
        hub = require("huggingface_hub")
        if hub.try_to_load_from_cache(self.name, name, revision=self.revision) is not None:
            return None  # The cache remembers that there is none.
        try:
            with quiet():
                return Path(hub.hf_hub_download(self.name, name, revision=self.revision))
        except hub.errors.EntryNotFoundError:
            return None
        except Exception as error:  # Of the network, the server or the disk.
            raise SetupError(f"{self.source}: {name} cannot be fetched: {gist(error)}") from None

    def settings(self, name: str) -> dict[str, Any]:
        """A JSON file's object, or an empty one if there is no such file."""
        return self._json(name, dict)

    def entries(self, name: str) -> list[Any]:
        """The same, for a list."""
        return self._json(name, list)

    def _json(self, name: str, kind: type) -> Any:
        path = self.file(name)
        try:
            content = json.loads(path.read_bytes()) if path else kind()
        except (OSError, ValueError) as error:
            raise InputError(f"{self.source}: {name} cannot be read: {error}") from None
        if not isinstance(content, kind):
            raise InputError(f"{self.source}: {name} must hold a JSON {kind.__name__}")
        return content

    def _download_config(self) -> Path:
        hub = require("huggingface_hub")
        try:
            with quiet():
                return Path(hub.hf_hub_download(self.name, _CONFIG))
        except hub.errors.HFValidationError:
            problem = "there is no such folder"
        except hub.errors.GatedRepoError:
            problem = "the model is gated; ask for access on its page, and run `hf auth login`"
        except hub.errors.RepositoryNotFoundError:
            problem = "there is no such folder, and the hub has no such model that you may read"
        except hub.errors.LocalEntryNotFoundError:
            problem = "it is no folder and not in the cache, and the hub is offline or refuses it"
        except hub.errors.EntryNotFoundError:
            problem = f"it has no {_CONFIG}, so it is not a model of transformers"
        except Exception as error:  # Of the network, the server or the disk.
            problem = f"it is no folder, and the hub does not give it: {gist(error)}"
        raise InputError(f"{self.source}: {problem}")
