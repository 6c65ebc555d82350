from hypercell.service import run_service
from master.service import serve

run_service("master", serve)
