"""The files to import, in order, each with the tags that its path or the options give it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct


class Item(Struct):
    path: Path
    tags: dict[str, Any]  # fields of Tags
    name: str = ""  # the path, from the folder above that which all the files share
    layered: bool = False  # a change of label from the file before is a new layer, not a new hole


def plan(sources: Sequence[str], given: dict[str, Any]) -> list[Item]:
    return [Item(Path(source), given, Path(source).name) for source in sources]
