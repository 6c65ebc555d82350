"""The machine's Chromium, headless, driven by Playwright."""

import shutil
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE_MILLISECONDS = 60_000  # only a hang should reach it


@contextmanager
def chromium():
    """Give a Playwright browser. While it is open, this thread has a running event loop and can start no other."""
    program = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with sync_playwright() as driver, closing(driver.chromium.launch(executable_path=program, args=FLAGS)) as browser:
        yield browser


@contextmanager
def visitor(browser, base_url, **options):
    """Give a page with cookies of its own."""
    with closing(browser.new_context(base_url=base_url, **options)) as context:
        context.set_default_timeout(PATIENCE_MILLISECONDS)
        yield context.new_page()
