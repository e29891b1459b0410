"""Digitizers played by a recording, behind a real pseudo-terminal or a real socket.

Each has a `url`, and a `serve()` that yields after each pulse and ends with the recording.
"""
