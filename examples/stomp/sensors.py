"""Prints what examples/sensor.py publishes over MQTT. Needs: pip install stomp.py

The login is TROIKA_USER and TROIKA_PASSWORD, or else guest.
"""

import argparse
import contextlib
import os
import sys
import threading

import stomp


class Printer(stomp.ConnectionListener):
    def on_message(self, frame: stomp.utils.Frame) -> None:
        print(frame.headers["destination"], frame.body, flush=True)

    def on_error(self, frame: stomp.utils.Frame) -> None:
        print(frame.headers["message"], file=sys.stderr)

    def on_disconnected(self) -> None:
        ended.set()


parser = argparse.ArgumentParser(description="Prints sensors' readings, over STOMP.")
parser.add_argument("--host", default="localhost")
parser.add_argument("--port", type=int, default=61613)
arguments = parser.parse_args()

ended = threading.Event()
connection = stomp.Connection12([(arguments.host, arguments.port)])
connection.set_listener("printer", Printer())
login = os.environ.get("TROIKA_USER", "guest"), os.environ.get("TROIKA_PASSWORD", "guest")
try:
    connection.connect(*login, wait=True)
except stomp.exception.ConnectFailedException:
    sys.exit(f"cannot log in at {arguments.host}:{arguments.port}")
connection.subscribe("/topic/sensors.#", id="0")
with contextlib.suppress(KeyboardInterrupt):
    ended.wait()
    sys.exit("the broker closed the connection")
