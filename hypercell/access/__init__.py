"""Who a peer is (TLS, with certificates on both sides), and what it may do (rights on namespaces)."""
