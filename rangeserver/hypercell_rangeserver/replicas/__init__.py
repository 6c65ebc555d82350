"""Read replicas of ranges that other servers own. They write nothing, to storage or to the catalog."""
