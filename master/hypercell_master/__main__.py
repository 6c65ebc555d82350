from hypercell.service.process import run_service
from hypercell_master.service import serve

run_service("master", serve)
