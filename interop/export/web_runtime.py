"""Gets onnxruntime-web from its npm package, once, and keeps the parts that a page needs.

`python -m interop.export.web_runtime` does so ahead of time. The user's own npm does the fetching,
so its registry, proxy and credentials apply.
"""

import base64
import gzip
import hashlib
import logging
import shutil
import subprocess
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from interop.base.errors import InputError, SetupError
from interop.system.cache import cache_dir
from interop.system.files import write_file

log = logging.getLogger(__name__)

VERSION = "1.31.1"
PACKAGE = f"onnxruntime-web@{VERSION}"
SHA512 = "5GeH+bWQ+HxM10z7erGlsWqryrwMbSvm/1tkIsKTT48g0fI19VXVVC435t4t7VsPdSQeS7NmuZPXrQ73k82URw=="
"""The package's `integrity`, as npm publishes it."""
PARTS = ("ort.wasm.min.js", "ort-wasm-simd-threaded.mjs", "ort-wasm-simd-threaded.wasm")
NPM_SECONDS = 180


class UnavailableError(SetupError):
    """onnxruntime-web is not in the cache, and cannot be fetched."""


@dataclass(frozen=True)
class WebRuntime:
    """The package's files. The last two stay gzipped, and the page unpacks them."""

    script: str
    module: bytes
    wasm: bytes


def folder() -> Path:
    return cache_dir() / f"onnxruntime-web-{VERSION}"


def cached() -> WebRuntime | None:
    """The runtime, if the cache holds it whole. Gzip's checksum tells."""
    try:
        script, module, wasm = parts = [(folder() / f"{name}.gz").read_bytes() for name in PARTS]
        if not all(gzip.decompress(part) for part in parts):
            return None
        return WebRuntime(gzip.decompress(script).decode(), module, wasm)
    except (OSError, EOFError, zlib.error):
        return None


def obtain() -> WebRuntime:
    if (runtime := cached()) is not None:
        return runtime
    try:
        with TemporaryDirectory(prefix="tfmirror-") as work:
            _unpack(_download(Path(work)))
    except (OSError, InputError) as error:
        raise UnavailableError(f"{PACKAGE} cannot be put in the cache: {error}") from None
    if (runtime := cached()) is None:
        raise UnavailableError(f"{PACKAGE} cannot be read back from {folder()}")
    return runtime


def _download(work: Path) -> Path:
    npm = shutil.which("npm")
    if npm is None:
        raise UnavailableError(f"{PACKAGE} is fetched with npm, which is not on the PATH")
    log.info("fetching %s with npm (35 MB, once)", PACKAGE)
    command = [npm, "pack", PACKAGE, "--ignore-scripts", "--loglevel=error", "--fetch-retries=0"]
    try:
        done = subprocess.run(
            [*command, "--no-update-notifier"],
            cwd=work,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=NPM_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise UnavailableError(f"npm did not fetch {PACKAGE} in {NPM_SECONDS} s") from None
    archive = next(work.glob("*.tgz"), None)
    if done.returncode or archive is None:
        reason = "; ".join(done.stderr.decode(errors="replace").strip().splitlines()[:3])
        raise UnavailableError(f"npm could not fetch {PACKAGE}: {reason or 'it gave no reason'}")
    return archive


def _unpack(archive: Path) -> None:
    digest = base64.b64encode(hashlib.sha512(archive.read_bytes()).digest()).decode()
    if digest != SHA512:
        raise UnavailableError(f"what npm gave for {PACKAGE} does not have the pinned checksum")
    wanted = {f"package/dist/{part}": part for part in PARTS}
    with tarfile.open(archive, "r|gz") as package:
        for member in package:
            if member.name in wanted and (file := package.extractfile(member)) is not None:
                content = gzip.compress(file.read(), compresslevel=6, mtime=0)
                write_file(folder() / f"{wanted[member.name]}.gz", content)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        obtain()
    except UnavailableError as problem:
        raise SystemExit(str(problem)) from None
