from dfsbroker.service import serve
from hypercell.service import run_service

run_service("dfsbroker", serve)
