from hypercell.service.process import run_service
from hypercell_hyperspace.service import serve

run_service("hyperspace", serve)
