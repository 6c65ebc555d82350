"""The native client. It talks straight to the range servers, and hides splits, moves and failover."""
