"""Nothing of the user's is overwritten: a file that is not as ds2dspy left it is first copied into `earlier/`."""

import hashlib
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

log = logging.getLogger(__name__)

EARLIER = "earlier"


@contextmanager
def rewriting(folder: Path, *names: str, because: str | None = None) -> Iterator[None]:
    """Replace or delete the files `names` in this context.

    They are first kept, all together, if one was edited or came from elsewhere, or `because` of another reason.
    """
    there = [folder / name for name in names if (folder / name).is_file()]
    if edited := [path.name for path in there if not _is_ours(path)]:
        because = f"{' and '.join(edited)} held changes that are not from ds2dspy"
    if there and because:
        aside = next(path for number in count(1) if not (path := folder / EARLIER / str(number)).exists())
        aside.mkdir(parents=True)
        for path in there:
            shutil.copy2(path, aside)
        log.warning("%s. What was there is kept in %s", because, aside if there[1:] else aside / there[0].name)
    yield
    for path in (folder / name for name in names):
        if path.is_file():
            _note(path).parent.mkdir(exist_ok=True)
            _note(path).write_bytes(_sha256(path))


def _is_ours(path: Path) -> bool:
    return _note(path).is_file() and _note(path).read_bytes() == _sha256(path)


def _note(path: Path) -> Path:
    """One for each file, since `report` writes without the folder's lock."""
    return path.parent / ".written" / f"{path.name}.sha256"


def _sha256(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()
