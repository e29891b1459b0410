"""Runs jobs in the test's own process, which spares it the start of torch in each worker."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

from lasear_host.pools import Pool, Workers


def in_threads():
    """While this is entered, or decorates a test, `--workers` counts threads."""
    return patch.object(Workers, "open", _open)


@contextmanager
def _open(workers, data, _designs):
    count = workers.count or 1
    with ThreadPoolExecutor(count) as executor:
        yield Pool(executor, data, lambda: count)
