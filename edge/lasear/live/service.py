"""The systemd unit of a run."""

import getpass
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from lasear.errors import LasearError
from lasear.live.arming import SERVICE_SOCKET
from lasear.live.plan import Plan
from lasear.sources import source_opener

_RELATIVE_URL = re.compile("^(file|replay|serial):(?![/~])", re.IGNORECASE)
_UNIT = """\
# Written by `lasear service`.
[Unit]
Description=lasear: names the tissue under the laser from its sound
# The digitizer may be switched on long after the board.
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={start}
{stop_post}\
User={user}
{group}\
RuntimeDirectory={socket_folder}
RuntimeDirectoryMode=0750
# Only the deciding loop feeds the watchdog. A run that restarts is not armed.
WatchdogSec=2
Restart=on-failure
RestartSec=2
CPUSchedulingPolicy=fifo
CPUSchedulingPriority=40
LimitMEMLOCK=infinity
Environment=OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
NoNewPrivileges=yes

[Install]
WantedBy=multi-user.target
"""
_STOP_POST = "# A pin keeps its level after a crash.\nExecStopPost={}\n"


def unit(plan: Plan, record_in: Path | None, user: str | None, group: str | None) -> str:
    """The unit for a run of this plan, in the Python that is running now."""
    user = user or os.environ.get("SUDO_USER") or getpass.getuser()
    for name in filter(None, (user, group)):
        if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
            raise LasearError(
                f"{name!r} cannot name a user or group; use letters, digits, . _ and -"
            )
    source_opener(plan.source)
    plan.judge()
    start = ["-m", "lasear", "run", str(plan.model.absolute()), *_options(plan, record_in)]
    release = ["-m", "lasear.live.heartbeat", plan.permit or ""]
    return _UNIT.format(
        start=_command([*start, f"--socket={SERVICE_SOCKET}", "--lock-memory"]),
        stop_post=_STOP_POST.format(_command(release)) if plan.gates_beam else "",
        user=user,
        group=f"Group={group}\n" if group else "",
        socket_folder=SERVICE_SOCKET.parent.name,
    )


def _options(plan: Plan, record_in: Path | None) -> Iterator[str]:
    """The plan as `run` takes it. A service starts in another folder, so no path stays relative."""
    options = msgspec.structs.asdict(plan) | {"record_in": record_in}
    del options["model"]
    options["allow"] = ",".join(plan.allow) or None
    for name, value in options.items():
        if isinstance(value, Path):
            value = value.absolute()
        elif name in ("source", "permit") and value:
            value = re.sub(_RELATIVE_URL, lambda scheme: f"{scheme[0]}{Path.cwd()}/", value)
        if value is not None:
            yield f"--{name.replace('_', '-')}={value}"


def _command(arguments: Sequence[str]) -> str:
    # systemd expands variables in the arguments, but not in the program's path.
    words = [sys.executable, *(argument.replace("$", "$$") for argument in arguments)]
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """One word that systemd reads back unchanged, whatever it holds."""
    if re.fullmatch(r"[\w@+=:,./-]+", word, re.ASCII):
        return word
    escaped = re.sub(
        rb"""[^ -~]|["\\]""", lambda byte: b"\\x%02x" % ord(byte[0]), os.fsencode(word)
    )
    return f'"{escaped.decode().replace("%", "%%")}"'
