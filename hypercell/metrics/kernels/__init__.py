"""The kernel that counts requests and samples their rows."""
