"""A pytest plugin for CI, where a skipped test means that something was not installed: `-p tests.support.no_skips`.

The one exception is a test that needs ../shared, which is not part of the repository.
"""

import pytest

NO_SHARED = "the conformance cases and outside tools are not in ../shared"


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skipped = reporter.stats.get("skipped", []) if reporter else []
    if unexpected := [report for report in skipped if NO_SHARED not in str(report.longrepr)]:
        reporter.write_line(f"\nFAILED: {len(unexpected)} skipped, and this run allows no such skips", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
