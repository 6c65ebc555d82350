"""Change files: what a range's writes were, in order, once the commit log no longer has them."""
