from hypercell.service.process import run_service
from hypercell_hyperspace.service import HyperspaceOptions, serve

run_service("hyperspace", HyperspaceOptions, serve)
