"""The sockets on which a planned binary calls back."""

import os
import socket
from pathlib import Path


def listen_at(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    # A socket's path has at most 107 bytes, and a temporary folder's may be long.
    folder = os.open(path.parent, os.O_PATH)
    try:
        listener.bind(f"/proc/self/fd/{folder}/{path.name}")
    finally:
        os.close(folder)
    listener.listen(socket.SOMAXCONN)
    return listener
