"""The public Python API. The asyncio classes do the work, and the blocking ones run them on a thread of their own."""
