"""Serves the host over a serial port, so that control never crosses the network under test.

A request is a line of JSON: a function's name, and its keyword arguments. The answer is a line with
`result` or `error`. The first answer comes unasked, and says that the guest is ready.
"""

from __future__ import annotations

import json
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable

from . import xfrm


def run(command: list[str], script: str) -> str:
    done = subprocess.run(command, input=script, capture_output=True, text=True)
    if done.returncode != 0:
        raise OSError(f"{' '.join(command)}: {(done.stdout + done.stderr).strip()}")
    return done.stdout


def spawn(command: list[str]) -> int:
    """Its output goes to the console."""
    return subprocess.Popen(command, stdin=subprocess.DEVNULL).pid


def copy_arrivals() -> None:
    """IP-TFS in Linux 7.3 damages some of the packets that it joins within a card's own buffers.
    A listener that never reads makes ESP work on a copy. A new one takes over each second."""
    force_receive_buffer = 33

    def listen() -> socket.socket:
        listener = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_UDP)
        listener.setsockopt(socket.SOL_SOCKET, force_receive_buffer, 64 << 20)
        return listener

    def renew(listener: socket.socket) -> None:
        while True:
            time.sleep(1)
            with listener:
                listener = listen()

    threading.Thread(target=renew, args=(listen(),), daemon=True).start()


FUNCTIONS: dict[str, Callable[..., object]] = {
    function.__name__: function
    for function in (run, spawn, copy_arrivals, xfrm.install_sa, xfrm.accept_esp)
}


def serve(device: str) -> None:
    # The port can be opened only once.
    with open(device, "r+b", 0) as port, open(port.fileno(), "w", 1, closefd=False) as answers:
        print(json.dumps({"result": "ready"}), file=answers)
        for line in port:
            name, arguments = json.loads(line)
            try:
                answer = {"result": FUNCTIONS[name](**arguments)}
            except OSError as error:
                answer = {"error": str(error)}
            print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    serve(sys.argv[1])
