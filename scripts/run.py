"""`make run`: hsh on a cluster that lives exactly as long as hsh does. The argument is the cluster's directory."""

import signal
import subprocess
import sys
from pathlib import Path

from hypercell.service.roles import DEFAULT_PORTS
from hypercell.supervisor.ports import is_free

HYPERCELL, HSH = (str(Path(sys.executable).with_name(name)) for name in ("hypercell", "hsh"))


def run(*command, **streams):
    """Run a command to its end, and pass on a request to stop. Ctrl-C reaches it from the terminal."""
    with subprocess.Popen(command, **streams) as child:
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: child.terminate())
        status = child.wait()
    return status if status >= 0 else 128 - status


def main(directory):
    signal.signal(signal.SIGINT, lambda *_: None)
    port = DEFAULT_PORTS["thriftbroker"]
    if not is_free(port):
        print(f"Port {port} is taken, so Thrift will listen on another.", file=sys.stderr)
        port = 0
    # Standard input and output are hsh's alone. An `up` that fails leaves nothing of its own to stop.
    up = [HYPERCELL, "up", "--dir", directory, "--detach", "--thrift-port", str(port)]
    if status := run(*up, stdin=subprocess.DEVNULL, stdout=sys.stderr):
        return status
    try:
        return run(HSH, "--dir", directory)
    finally:
        subprocess.run([HYPERCELL, "down", "--dir", directory], stdout=subprocess.DEVNULL, start_new_session=True)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
