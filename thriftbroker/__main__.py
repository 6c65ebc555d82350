from hypercell.service import run_service
from thriftbroker.service import serve

run_service("thriftbroker", serve)
