"""What every layer speaks of: cells, schemas, scan specs, ranges, limits and errors."""
