from hypercell.service import run_service
from monitor.service import serve

run_service("monitor", serve)
