"""The HQL shell."""
