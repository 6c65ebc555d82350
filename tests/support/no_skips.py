"""A pytest plugin for CI, where a skipped test means that something was not installed: `-p tests.support.no_skips`."""

import pytest


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and (skipped := reporter.stats.get("skipped")):
        reporter.write_line(f"\nFAILED: {len(skipped)} skipped, and this run allows no skips", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
