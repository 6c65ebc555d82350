"""Schema changes, range assignment, failover and removal of unused files."""
