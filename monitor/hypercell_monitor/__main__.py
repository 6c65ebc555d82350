from hypercell.service.process import run_service
from hypercell_monitor.observer import MonitorOptions
from hypercell_monitor.service import serve

run_service("monitor", MonitorOptions, serve)
