"""Loads the class that a model's configuration names, with its weights."""

from typing import Any

from interop.base.errors import InputError
from interop.frontends.hugging_face.libraries import loading, remote_code, require
from interop.frontends.hugging_face.repository import Repository
from interop.text.names import quoted, some_of

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"


def load_model(repository: Repository, *, bare: bool) -> Any:
    """In float32 and in evaluation mode. With `bare`, it has no head."""
    torch, source = require("torch"), repository.source
    own_class = model_class(repository, bare=bare)
    with loading(source):
        config = own_class.config_class.from_pretrained(repository.folder)
        # A configuration may name kernels to fetch and run, and a pickle as its weights.
        config._attn_implementation = config._experts_implementation = None
        vars(config).pop("transformers_weights", None)
        _fetch_weights(repository)
        model, report = own_class.from_pretrained(
            repository.folder,
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    # They would be random. A bare encoder's pooler gives only a side output.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise InputError(f"{source} lacks weights of {own_class.__name__}: {some_of(missing, 3)}")
    return model.eval()


def model_class(repository: Repository, *, bare: bool) -> Any:
    transformers, config = require("transformers"), repository.settings("config.json")
    with loading(repository.source):
        name = (config.get("architectures") or [""])[0]
        if not name or (bare and not name.endswith("Model")):
            own = transformers.AutoConfig.from_pretrained(
                repository.folder, trust_remote_code=False
            )
            return transformers.MODEL_MAPPING[type(own)]
        found = getattr(transformers, name, None)
        if isinstance(found, type) and issubclass(found, transformers.PreTrainedModel):
            return found
    if "auto_map" in config:
        raise remote_code(repository.source)
    raise InputError(
        f"{repository.source} is a {quoted(name)}, and transformers {transformers.__version__} "
        "has no such model"
    )


def _fetch_weights(repository: Repository) -> None:
    source = repository.source
    if repository.file("adapter_config.json"):
        raise InputError(f"{source} is an adapter; merge it into its model, and save that")
    if repository.file(_WEIGHTS):
        return
    shards = sorted(set(repository.settings(_INDEX).get("weight_map", {}).values()))
    if not shards or not all(shard.endswith(".safetensors") for shard in shards):
        where = "" if repository.is_folder else " on the hub or in its cache"
        raise InputError(
            f"{source} has no weights as safetensors{where}. A pickle, such as pytorch_model.bin, "
            "can run any code, so it is never opened"
        )
    for shard in shards:
        if not repository.file(shard):
            raise InputError(f"{source} lacks {quoted(shard)}, which its index names")
