"""One run from start to end: open its parts, let the loop turn, and close them in a safe order."""

import ctypes
import gc
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from lasear.errors import LasearError
from lasear.files import require_apart, require_vacant
from lasear.judge import Decision, Judge
from lasear.live.arming import ArmSocket, own_socket
from lasear.live.heartbeat import Heartbeat, open_pins
from lasear.live.journal import Journal
from lasear.live.loop import Loop, Output
from lasear.live.notify import Notifier
from lasear.live.plan import Plan, not_a_laser
from lasear.live.printer import Printer
from lasear.recorder import Recorder
from lasear.recording import LogEntry, Recording
from lasear.sources import Origin, Source, open_source

SWITCH_INTERVAL_S = 1e-4  # how long another thread may keep the interpreter from the loop
LAST_LINES_S = 1.0  # how long a run that was told to end waits for a blocked reader
_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run(
    plan: Plan,
    *,
    record: Path | None = None,
    overwrite: bool = False,
    max_pulses: int | None = None,
    socket: Path | None = None,
    lock_memory: bool = False,
    as_json: bool = False,
) -> None:
    if record:
        require_vacant(record, overwrite)
        require_apart(record, *plan.inputs)
    judge = plan.judge()
    rig, timing = judge.rig, judge.policy.limits.timing
    if lock_memory:
        _lock_memory()
    socket = socket or (own_socket() if plan.permit else None)

    with ExitStack() as parts:
        signals = parts.enter_context(_noting_signals())
        lines, remarks = parts.enter_context(_printers(signals))
        arm_socket = parts.enter_context(closing(ArmSocket(socket))) if socket else None
        output = None
        if plan.permit and timing:
            pins = parts.enter_context(closing(open_pins(plan.permit)))
            output = Output(plan.permit, pins, Heartbeat(pins, timing.timer_s), plan.gates_beam)
        source = parts.enter_context(closing(open_source(plan.source, rig)))
        live = source.origin is Origin.LIVE
        if plan.gates_beam and (source.simulated or not live):
            raise not_a_laser(plan.source, "simulated" if live else source.origin.value)
        recorder = None
        if record:
            recorder = parts.enter_context(
                Recorder(Recording.begin(record, rig, overwrite=overwrite))
            )
        notifier = parts.enter_context(closing(Notifier()))

        journal = Journal(lines, remarks, _json_line if as_json else str, recorder)
        loop = Loop(
            judge,
            source,
            journal,
            specimen=record.stem if record else "live",
            output=output,
            socket=arm_socket,
            notifier=notifier,
        )
        journal.log(LogEntry("settings", loop.now(), _settings(plan, judge, source)))
        with _undisturbed():
            for remark in _introduction(plan, judge, source, record):
                journal.remark(remark)
            notifier.send("READY=1")
            loop.run(max_pulses, signals)
        notifier.send("STOPPING=1")


def new_recording_in(folder: Path) -> Path:
    """A name that no earlier run has taken, even on a board whose clock restarts with it."""
    stamp = time.strftime("%Y-%m-%d-%H%M%S")
    names = (f"{stamp}-{n}.pulses" if n > 1 else f"{stamp}.pulses" for n in count(1))
    return next(folder / name for name in names if not (folder / name).exists())


def _json_line(decision: Decision) -> str:
    return msgspec.json.encode(decision).decode()


def _settings(plan: Plan, judge: Judge, source: Source) -> dict[str, Any]:
    classifier = judge.classifier
    return msgspec.to_builtins(judge.policy) | {
        "model": str(plan.model.absolute()),
        "digest": classifier.digest,
        "backend": classifier.backend,
        "classes": list(classifier.classes),
        "waves": classifier.waves,
        "rig": msgspec.to_builtins(classifier.rig),
        "threshold": float(judge.rule.threshold) if judge.rule else None,
        "source": plan.source,
        "origin": source.origin.value,
        "output": plan.permit,
        "simulated": classifier.simulated or source.simulated,
        "model_simulated": classifier.simulated,
    }


def _introduction(plan: Plan, judge: Judge, source: Source, record: Path | None) -> Iterator[str]:
    classifier = judge.classifier
    if classifier.simulated:
        yield "The model was trained on SIMULATED pulses."
    if source.simulated:
        yield "The source's pulses are SIMULATED."
    yield from classifier.mismatches(judge.rig)
    if judge.rule:
        yield f"Allowed: {', '.join(plan.allow)}. A score above {judge.rule.threshold:.2f} stops."
    if timing := judge.policy.limits.timing:
        yield (
            f"Deadline {timing.deadline_s * 1e3:g} ms + timer {timing.timer_s * 1e3:g} ms + "
            f"shutter {timing.shutter_s * 1e3:g} ms, a pulse every {timing.interval_s * 1e3:g} ms."
        )
    if record:
        yield f"Recording to {record}."
    role = f"`lasear arm` starts the permit on {plan.permit}" if plan.permit else "advising only"
    yield f"Ready: {classifier.backend} on {plan.source} ({source.origin.value}); {role}."


@contextmanager
def _noting_signals() -> Iterator[list[signal.Signals]]:
    """Collect the signals that ask for an end, so that none cuts a turn of the loop in half."""
    noted: list[signal.Signals] = []
    heeded = [number for number in _ENDING_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    before = {n: signal.signal(n, lambda n, _: noted.append(signal.Signals(n))) for n in heeded}
    try:
        yield noted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _printers(signals: list[signal.Signals]) -> Iterator[tuple[Printer, Printer]]:
    """Standard output and error. They close last: the permit is gone and the recording is whole."""
    lines, remarks = Printer(), Printer(err=True)
    try:
        yield lines, remarks
    finally:
        if lines.dropped:
            remarks.print(f"{lines.dropped:,} lines were dropped, because nobody was reading them")
        for printer in (remarks, lines):
            while not printer.finish(LAST_LINES_S):
                if signals:  # Python cannot exit while a thread is stuck in a write
                    signal.signal(signals[0], signal.SIG_DFL)
                    signal.raise_signal(signals[0])
    if lines.failure:
        raise lines.failure


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Garbage is collected only when the loop says so, and never among what exists by now."""
    switch_interval_s = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    gc.disable()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        gc.enable()
        sys.setswitchinterval(switch_interval_s)


def _lock_memory() -> None:
    """Keep each page in memory from its first use. Locking all now would load idle code."""
    if ctypes.CDLL(None, use_errno=True).mlockall(_MCL_CURRENT | _MCL_FUTURE | _MCL_ONFAULT):
        raise LasearError(
            f"memory cannot be locked: {os.strerror(ctypes.get_errno())}; "
            "raise `ulimit -l`, or drop --lock-memory"
        )
