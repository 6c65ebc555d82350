"""The kernel that cuts a page of a scan."""
