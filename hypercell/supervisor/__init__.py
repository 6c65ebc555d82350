"""The process behind `hypercell up`, which starts the services of one machine and restarts them."""
