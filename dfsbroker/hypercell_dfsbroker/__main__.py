from hypercell.runtime.allocator import tune_allocator
from hypercell.service.process import run_service
from hypercell_dfsbroker.service import DfsBrokerOptions, serve

tune_allocator()
run_service("dfsbroker", DfsBrokerOptions, serve)
