"""The program of a false installation. It passes each connection on to a server in the tests' process."""

import contextlib
import os
import signal
import socket
import sys
import threading
from pathlib import Path


def copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
        target.shutdown(socket.SHUT_RDWR)


def main():
    folder, port = (sys.argv[sys.argv.index(flag) + 1] for flag in ("-dataDir", "-port"))
    launch = Path(folder, "launches").read_text().split().index(str(os.getpid()))
    plan = Path(folder, "plan").read_text().split()
    server = plan[min(launch, len(plan) - 1)]
    print("The game chatters on standard output.", flush=True)
    if server == "exit_at_start":
        sys.exit(1)
    if server == "never_listen":
        threading.Event().wait()
    with socket.create_server(("127.0.0.1", int(port))) as listener:
        while True:
            ends = listener.accept()[0], socket.create_connection(("127.0.0.1", int(server)))
            signal.signal(signal.SIGUSR1, lambda *_, client=ends[0]: client.shutdown(socket.SHUT_RDWR))
            for source, target in (ends, ends[::-1]):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                threading.Thread(target=copy, args=(source, target), daemon=True).start()


if __name__ == "__main__":
    main()
