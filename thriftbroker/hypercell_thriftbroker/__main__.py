from hypercell.runtime.allocator import tune_allocator
from hypercell.service.process import run_service
from hypercell_thriftbroker.service import ThriftBrokerOptions, serve

tune_allocator()
run_service("thriftbroker", ThriftBrokerOptions, serve)
