"""Keeps a client from downloading anything, and from writing in the user's home."""

import os
import sys

# The clients' own switches for the checks that they would make online.
SWITCHES = {"PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK": "True", "NO_ALBUMENTATIONS_UPDATE": "1", "HF_HUB_OFFLINE": "1"}
HOMES = ("PADDLE_PDX_CACHE_HOME", "PPNLP_HOME", "PPSPEECH_HOME", "SEG_HOME", "HF_HOME")
LOOPBACK = "127.0.0.1"


def forbid_network(event, arguments):
    if event in ("socket.connect", "socket.sendto"):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host != LOOPBACK:
        print(f"The client tried to use the network: {event} {arguments}", file=sys.stderr, flush=True)
        os._exit(3)  # An exception would be caught, and the attempt hidden.


def go_offline(home):
    sys.addaudithook(forbid_network)
    os.environ.update(SWITCHES | dict.fromkeys(HOMES, str(home)), NO_PROXY="*", no_proxy="*")
