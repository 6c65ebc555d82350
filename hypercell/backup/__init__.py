"""Backup, restore, check and repair. They run in the command's process, and reach storage through the cluster."""
