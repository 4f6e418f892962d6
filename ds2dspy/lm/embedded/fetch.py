"""From a model's name to a GGUF file on disk. Once a model is here, the network is left alone."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from ds2dspy.errors import UserError
from ds2dspy.files import cache_dir, replacing
from ds2dspy.lm.embedded.architecture import describe
from ds2dspy.lm.embedded.convert import FORMAT_VERSION, convert
from ds2dspy.lm.embedded.source import HubModel, parse_source
from ds2dspy.records import Progress

SMALL_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "model.safetensors.index.json",
)
PART = re.compile(r"-(\d{5})-of-\d{5}(?=\.gguf$)")


def gguf_for(model: str, progress: Progress) -> Path:
    source = parse_source(model)
    if isinstance(source, HubModel):
        return _from_hub(source, progress)
    if source.is_file():
        return source
    files = sorted(path for path in source.iterdir() if path.is_file())
    if names := pick_gguf([path.name for path in files], ""):
        return source / names[0]
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    target = _cached(source.name, (str(source), stamps))
    return _convert_once(target, lambda: source, progress)


def pick_gguf(files: list[str], choice: str) -> list[str]:
    """The GGUF that `choice` names, in all its parts. None if there is no choice and safetensors will serve."""
    ggufs = sorted(name for name in files if name.endswith(".gguf") and "mmproj" not in name.lower())
    if not choice and (not ggufs or any(name.endswith(".safetensors") for name in files)):
        return []
    models: dict[str, list[str]] = {}
    for name in ggufs:
        models.setdefault(PART.sub("", name), []).append(name)
    if not choice and len(models) == 1:
        return ggufs
    for wanted in [PART.sub("", choice)] if choice else ["Q4_K_M", "Q4_0", "Q8_0"]:
        ending = re.compile(rf"(^|[-_./]){re.escape(wanted)}(\.gguf)?$", re.IGNORECASE)
        if matches := [name for name in models if ending.search(name)]:
            return models[min(matches, key=len)]
    raise UserError(
        f"No GGUF file matches {choice or 'Q4_K_M'!r}. "
        + (f"Name one of these: {', '.join(models)}." if models else "This model has none: leave out the ':' part.")
    )


def _cached(name: str, identity: object) -> Path:
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
    return cache_dir("models") / f"{name}-{digest}.v{FORMAT_VERSION}.gguf"


def _convert_once(target: Path, folder: Callable[[], Path], progress: Progress) -> Path:
    if not target.exists():
        progress("Preparing the model", 0, None)
        with FileLock(target.with_suffix(".lock")):
            if not target.exists():
                convert(folder(), target, progress)
    return target


def _from_hub(source: HubModel, progress: Progress) -> Path:
    converted = _cached(source.repo.split("/")[1], (source.repo, source.choice))
    pointer = converted.with_suffix(".path")  # to a GGUF in the Hub's own cache
    if converted.exists():
        return converted
    if pointer.exists() and (path := Path(pointer.read_text("utf-8"))).exists():
        return path

    files, download = _open_repository(source.repo, progress)
    if names := pick_gguf(files, source.choice):
        path = download(names) / names[0]
        with FileLock(converted.with_suffix(".lock")), replacing(pointer) as file:
            file.write(str(path).encode())
        return path

    def folder() -> Path:
        weights = [name for name in files if re.fullmatch(r"model[^/]*\.safetensors", name)]
        if not weights or "config.json" not in files:
            raise UserError(f"{source.repo} holds no model as safetensors or GGUF. Pass a GGUF of it.")
        describe(download([name for name in SMALL_FILES if name in files]))  # refuse before the weights come
        return download(weights)

    return _convert_once(converted, folder, progress)


def _open_repository(repo: str, progress: Progress) -> tuple[list[str], Callable[[list[str]], Path]]:
    """A repository's file names, and a function that brings some of them into one folder."""
    import huggingface_hub as hub
    from tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *args: Any, desc: str = "", total: int | None = None, initial: int = 0, **kwargs: Any):
            super().__init__(desc=desc, total=total, initial=initial, mininterval=0.5)

        def display(self, *args: Any, **kwargs: Any) -> None:
            progress(f"Downloading {self.desc} (MB)", int(self.n) >> 20, self.total and int(self.total) >> 20)

    def failure(error: Exception) -> UserError:
        return UserError(
            f"{repo} is no folder here, and could not be fetched from the Hugging Face Hub. Check its name and the "
            f"network, set HF_TOKEN if it is gated or private, or pass a GGUF file. ({str(error).strip()[:300]})"
        )

    try:
        info = hub.model_info(repo, timeout=20)
    except Exception as error:  # the Hub's client raises its transport's errors too
        try:
            snapshot = Path(hub.snapshot_download(repo, local_files_only=True))
        except OSError:
            raise failure(error) from error
        return [path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*")], lambda names: snapshot

    def download(names: list[str]) -> Path:
        try:
            paths = [hub.hf_hub_download(repo, name, revision=info.sha, tqdm_class=Bar) for name in names]
        except Exception as error:
            raise failure(error) from error
        return Path(paths[0]).parents[names[0].count("/")]

    return [file.rfilename for file in info.siblings or []], download
