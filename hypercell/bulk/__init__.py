"""Files and data frames, in and out, by one path."""
