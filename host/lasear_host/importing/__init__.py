"""Captures, as instruments and other programs save them, into a recording.

`plan` lists the files with their tags, `readers` turns each into a `Channel` of frames, and `merge`
adds those to the recording.
"""
