"""What the services share: how a process starts and stops, and how it stays a member of the cluster."""
