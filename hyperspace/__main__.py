from hypercell.service import run_service
from hyperspace.service import serve

run_service("hyperspace", serve)
