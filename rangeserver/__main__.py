from hypercell.service import run_service
from rangeserver.service import serve

run_service("rangeserver", serve)
