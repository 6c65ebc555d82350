"""What any process needs: the clock, tasks, settings, logging, retries and memory budgets."""
