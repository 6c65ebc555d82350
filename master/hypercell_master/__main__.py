from hypercell.service.process import run_service
from hypercell_master.service import MasterOptions, serve

run_service("master", MasterOptions, serve)
