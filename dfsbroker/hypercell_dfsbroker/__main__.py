from hypercell.service.process import run_service
from hypercell_dfsbroker.service import serve

run_service("dfsbroker", serve)
