from tests.support.waiting import until


async def until_log_is_quiet(cluster):
    """Wait for the empty record that seals the last commit. Or `appends_held` might hold that, and not a write."""
    log = cluster["rs1"].server.host.log
    await until(lambda: log._is_idle and not log._seal_timer)
