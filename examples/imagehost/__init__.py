"""An image host that keeps everything in Hypercell, and reaches it over Thrift."""
