"""The page's web server."""

import logging
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from ipaddress import ip_address
from pathlib import Path
from threading import Lock
from typing import Any
from urllib.parse import urlsplit

import msgspec
import waitress
from flask import Flask, Response, abort, request

from lasear.errors import LasearError
from lasear.monitor import views
from lasear.recording import Recording

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def application(path: Path, *, loopback_only: bool = True) -> Flask:
    """`path` is a recording, or a folder whose newest recording is followed."""
    app = Flask(__name__)
    reading = Lock()

    def answer(view: Callable[..., object], *arguments: int) -> Response:
        # Opened for each request: a reader that stayed would keep a finished run's side files.
        try:
            with reading, closing(Recording.open(_current(path))) as recording:
                body, code = view(recording, *arguments), 200
        except (LasearError, OSError) as error:
            body, code = {"error": str(error)}, 404
        return Response(msgspec.json.encode(body), code, mimetype="application/json")

    @app.before_request
    def require_own_name() -> None:
        # Any web site can point its own name at 127.0.0.1, and would then be let in as same-origin.
        if loopback_only and not _is_loopback(urlsplit(f"//{request.host}").hostname):
            abort(403, "This monitor answers only to localhost.")

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    app.add_url_rule("/api/status", "status", lambda: answer(views.status))
    app.add_url_rule("/api/stops", "stops", lambda: answer(views.stops))
    app.add_url_rule("/api/pulse/<int:number>", "pulse", lambda number: answer(views.pulse, number))
    return app


def listen(path: Path, host: str, port: int) -> tuple[Any, str]:
    """A server that is ready to `run`, and its URL."""
    if not path.is_dir():
        Recording.open(path).close()
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise LasearError(
            f"cannot listen on {host} port {port} ({error.strerror}); try another --host or --port"
        ) from error
    address, port = listener.getsockname()[:2]
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    app = application(path, loopback_only=_is_loopback(address))
    server = waitress.create_server(app, sockets=[listener], max_request_body_size=1024)
    if ip_address(address).is_unspecified:
        address = socket.gethostname()
    return server, f"http://{f'[{address}]' if ':' in address else address}:{port}/"


def _current(path: Path) -> Path:
    if not path.is_dir():
        return path
    if newest := max(path.glob("*.pulses"), key=_written_s, default=None):
        return newest
    raise LasearError(f"there is no recording in {path} yet")


def _written_s(recording: Path) -> float:
    """A live run writes to its side file, and only now and then to the recording itself."""
    with suppress(FileNotFoundError):
        return Path(f"{recording}-wal").stat().st_mtime
    return recording.stat().st_mtime


def _is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ip_address(host or "").is_loopback
    return False
