"""Runs a test in another time zone."""

import os
import time
from contextlib import contextmanager
from unittest import mock


@contextmanager
def time_zone(name):
    try:
        with mock.patch.dict(os.environ, TZ=name):
            time.tzset()
            yield
    finally:
        time.tzset()
