"""The directory of a cluster that `hypercell up` runs: its addresses, and which of its processes are alive."""
