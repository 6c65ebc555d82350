"""The data model that all layers share: cells, schemas, scan specs, ranges, limits and errors."""
