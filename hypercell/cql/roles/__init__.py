"""Cassandra's roles and permissions, in terms of the cluster's rights (hypercell/access).

permissions     which sets of permissions are rights, and which resources are namespaces
changes         CREATE, ALTER and DROP ROLE; GRANT and REVOKE
listings        LIST, and the rows of system_auth

The master and the range servers decide who may change and see what.
"""
