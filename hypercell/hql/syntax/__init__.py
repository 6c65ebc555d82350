"""The grammar, and the functions that build a statement as its rules are matched."""
