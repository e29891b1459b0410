"""The parts of a source's URL."""

from typing import TypeVar
from urllib.parse import parse_qsl

import msgspec

from lasear.errors import LasearError


class Options(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Subclass it with the options that a scheme takes."""


T = TypeVar("T", bound=Options)


def split_url(url: str, options: type[T]) -> tuple[str, T]:
    """The address and options of `scheme:address?name=value&...`; `scheme://` does as well."""
    address, _, query = url.partition(":")[2].partition("?")
    if not (address := address.removeprefix("//")):
        raise LasearError(f"the source {url!r} has no address after its colon")
    given = dict(parse_qsl(query.lower(), keep_blank_values=True))
    try:
        return address, msgspec.convert(given, options, strict=False)
    except msgspec.ValidationError as error:
        known = ", ".join(options.__struct_fields__)
        raise LasearError(f"the source {url!r} is not valid: {error}; it takes {known}") from error
