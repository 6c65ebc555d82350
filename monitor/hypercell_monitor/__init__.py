"""The dashboard, and the status and metrics for machines."""
