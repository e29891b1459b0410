"""The files to import, in order, with the tags that a pattern, a manifest or the options give."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct
from natsort import natsort_keygen, ns

from lasear.errors import LasearError
from lasear_host.importing import authors
from lasear_host.importing.days import iso_days
from lasear_host.importing.exchange import tag_fields
from lasear_host.importing.sheets import named_rows, typed

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".lvm", ".asc")
BINARY_SUFFIXES = (
    *(".npz", ".npy", ".mat", ".h5", ".hdf5", ".hdf", ".tdms", ".wav"),
    *(".trc", ".wfm", ".isf", ".bin"),
)
_FILE_COLUMNS = ("file", "path", "filename", "file_name", "filepath", "file_path")
_SYNONYMS = {"tissue": "label", "class": "label", "date": "day"}
_SYNONYMS |= {f"{name}_id": name for name in ("specimen", "hole", "animal")}
_WILDCARD = re.compile(r"(\{\w+\}|\*\*/|\*|\?)")
_natural = natsort_keygen(alg=ns.IGNORECASE)


class Item(Struct):
    path: Path
    tags: dict[str, Any]  # fields of Tags
    name: str = ""  # its path, starting with the folder that all the files are in
    listed: bool = False  # in a manifest


def plan(
    sources: Sequence[str],
    given: dict[str, Any],
    *,
    pattern: str | None = None,
    manifest: Path | None = None,
    out: Path | None = None,
) -> list[Item]:
    """`given` holds the tags for all files, which overrule the others."""
    if manifest is not None:
        items = _listed(manifest, [Path(source) for source in sources])
    else:
        items = [item for source in sources for item in _found(source, pattern)]
    real_folder = cache(os.path.realpath)

    def real_path(path: Path) -> str:
        folder, name = os.path.split(path)
        if path.is_symlink():
            return os.path.realpath(path)
        return os.path.join(real_folder(folder), name)  # noqa: PTH118

    by_file: dict[str, Item] = {}
    for item in items:
        first = by_file.setdefault(real_path(item.path), item)
        if first.tags != item.tags and manifest is not None:
            raise LasearError(f"{manifest} lists {item.path} twice, with different tags")
    if out is not None and real_path(out) in by_file:
        raise LasearError(f"{out} is both a source and the output; choose another --out")
    if out is not None and _is_capture(out) and not out.exists():
        raise LasearError(
            f"{out} would be a recording, not a {out.suffix}; end its name in .pulses"
        )
    # A shell's * sorts 10 before 2, so named files are put in order too.
    places = [(os.path.abspath(item.path), item) for item in by_file.values()]  # noqa: PTH100
    places.sort(key=lambda place: _natural(place[0].replace(os.sep, "\0")))
    folders = [os.path.dirname(place) for place, _ in places]  # noqa: PTH120
    above = len(os.path.dirname(os.path.commonpath(folders)).rstrip(os.sep)) + 1  # noqa: PTH120
    for place, item in places:
        item.name = place[above:].replace(os.sep, "/")
        item.tags = item.tags | given
        for field in item.tags.keys() & {"label", "specimen", "hole"}:
            # macOS names a folder with its accents apart, which no typed name would match.
            item.tags[field] = unicodedata.normalize("NFC", item.tags[field])
        item.listed = manifest is not None
    items = [item for _, item in places]
    _require_one_spelling(items)
    days = iso_days({item.tags["day"] for item in items if item.tags.get("day")})
    for item in items:
        if day := item.tags.get("day"):
            item.tags["day"] = days[day]
    return items


def _found(source: str, pattern: str | None) -> list[Item]:
    path = Path(source)
    if path.is_file() and pattern is None:
        return [Item(path, {})]
    if path.is_dir() and pattern is None:
        files = [file for file in _walk(path) if _is_capture(file)]
        if not files:
            raise LasearError(f"{source} holds no captures; `lasear import --help` lists the kinds")
        return [Item(file, {}) for file in authors.their_windows(files) or files]
    if path.exists():
        root, parts = path, Path(str(pattern)).parts
    else:
        fixed = next((i for i, part in enumerate(path.parts) if _WILDCARD.search(part)), None)
        if fixed is None:
            raise LasearError(f"there is no file or folder {source}")
        root, parts = Path(*path.parts[:fixed]), path.parts[fixed:]
    matcher = _matcher("/".join(parts))
    items = []
    for file in [root] if root.is_file() else _walk(root):
        tail = (
            file.absolute().parts[-len(parts) :] if file == root else file.parts[len(root.parts) :]
        )
        if (match := matcher.fullmatch("/".join(tail))) and ("." in parts[-1] or _is_capture(file)):
            items.append(Item(file, tag_fields(_renamed(match.groupdict()))))
    if not items:
        raise LasearError(f"no file in {root} matches {'/'.join(parts)}")
    return items


def _matcher(pattern: str) -> re.Pattern[str]:
    wildcards = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}
    pieces, seen = [], set()
    for i, piece in enumerate(_WILDCARD.split(pattern)):
        name = piece[1:-1].lower()
        if i % 2 == 0 or piece in wildcards:
            pieces.append(wildcards[piece] if i % 2 else re.escape(piece))
        elif not name.isidentifier():
            raise LasearError(f"{piece} is not a name for a tag, as {{label}} is")
        elif name in seen:
            pieces.append(f"(?P={name})")
        else:
            # Greedy, so that {label}_{hole} keeps "hard_bone" whole.
            pieces.append(r"(?<!\d)(?P<pulse>\d+)" if name == "pulse" else f"(?P<{name}>[^/]+)")
            seen.add(name)
    return re.compile("".join(pieces), re.IGNORECASE)


def _listed(manifest: Path, sources: list[Path]) -> list[Item]:
    """The manifest's files, looked for in the source folders and then beside it."""
    try:
        names, *rows = [*named_rows(manifest, _is_manifest_header)] or [[]]
        if not rows:
            raise LasearError(
                f"it has no rows under a column named {' or '.join(_FILE_COLUMNS[:2])}"
            )
        described = [
            _renamed({n: typed(n, c) for n, c in zip(names, r, strict=True) if n}) for r in rows
        ]
        column = next(name for name in _FILE_COLUMNS if name in names)
        listed = [
            (row.pop(column).strip().replace("\\", "/"), tag_fields(row)) for row in described
        ]
    except UnicodeDecodeError as error:
        raise LasearError(f"{manifest} is not UTF-8 text; save it as CSV UTF-8") from error
    except csv.Error as error:
        raise LasearError(f"{manifest}: {error}; look for a stray quotation mark") from error
    except LasearError as error:
        raise LasearError(f"{manifest}: {error}") from error
    files = {source.resolve() for source in sources if not source.is_dir()} - {manifest.resolve()}
    folders = [source if source.is_dir() else source.parent for source in sources]
    folders = list(dict.fromkeys([*folders, manifest.parent]))
    items = []
    for name, tags in listed:
        path = next((folder / name for folder in folders if (folder / name).is_file()), None)
        if path is not None and (not files or path.resolve() in files):
            items.append(Item(path, tags))
        elif not files:
            raise LasearError(f"{manifest} lists {name!r}, which is not in {folders[0]}")
    if unlisted := files and files - {item.path.resolve() for item in items}:
        raise LasearError(f"{manifest} has no row for {min(unlisted)}")
    return items


def _is_manifest_header(names: list[str]) -> bool:
    return any(name in names for name in _FILE_COLUMNS)


def _renamed(row: dict[str, str]) -> dict[str, str]:
    return {
        _SYNONYMS[name] if _SYNONYMS.get(name, name) not in row else name: value
        for name, value in row.items()
    }


def _walk(folder: Path) -> Iterator[Path]:
    """Every file below a folder, except the hidden ones."""

    def refuse(error: OSError) -> None:
        raise error

    visited = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        is_new = (real := os.path.realpath(parent)) not in visited
        visited.add(real)
        folders[:] = [name for name in sorted(folders) if is_new and not name.startswith(".")]
        yield from (Path(parent, name) for name in files if is_new and not name.startswith("."))


def _is_capture(path: Path) -> bool:
    return path.suffix.lower() in TEXT_SUFFIXES + BINARY_SUFFIXES


def _require_one_spelling(items: list[Item]) -> None:
    """ "S1" beside "s1" would let one specimen lie on both sides of a split."""
    for field in ("label", "specimen"):
        spellings: dict[str, str] = {}
        for name in filter(None, (item.tags.get(field) for item in items)):
            if (first := spellings.setdefault(name.casefold(), name)) != name:
                raise LasearError(f"a {field} is spelled both {first!r} and {name!r}; choose one")
