"""The metrics of tables and servers, gathered and added up in one way for hsh and the monitor."""
