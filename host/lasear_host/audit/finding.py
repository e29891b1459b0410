"""What the audit reports."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning", "note"]


class Finding(Struct, frozen=True):
    """An error makes scores false, a warning may, and a note is for the record."""

    kind: str
    severity: Severity
    message: str

    def __str__(self) -> str:
        return f"{self.severity} ({self.kind}): {self.message}"


def listed(items: Sequence[str], most: int = 5) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
