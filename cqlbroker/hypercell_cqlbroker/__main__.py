from hypercell.runtime.allocator import tune_allocator
from hypercell.service.process import run_service
from hypercell_cqlbroker.service import GatewayOptions, serve

tune_allocator()
run_service("cqlbroker", GatewayOptions, serve)
