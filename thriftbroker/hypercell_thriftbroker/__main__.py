from hypercell.service.process import run_service
from hypercell_thriftbroker.service import serve

run_service("thriftbroker", serve)
