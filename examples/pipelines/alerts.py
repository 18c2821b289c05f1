"""An alert, from MQTT sensors to a STOMP script. Needs: pip install paho-mqtt stomp.py

The first comes after about six seconds, since a window waits five seconds for late readings.
"""

import json
import os
import random

import harness
import stomp

USUAL_CELSIUS = {"office": 21, "cellar": 12, "servers": 34}


def generate() -> None:
    for room, usual in USUAL_CELSIUS.items():
        reading = {"ts": harness.now_ms(), "temp": round(random.uniform(usual - 2, usual + 2), 1)}
        sensors.publish(f"sensors/{room}/temp", json.dumps(reading), qos=1)


class Pager(stomp.ConnectionListener):
    def on_message(self, frame: stomp.utils.Frame) -> None:
        harness.results.put(frame.body)


with harness.pipeline("alerts"):
    connection = stomp.Connection12([("localhost", int(os.environ.get("STOMP_PORT", "61613")))])
    connection.set_listener("pager", Pager())
    connection.connect("guest", "guest", wait=True)
    connection.subscribe("/topic/alerts.*", id="0")
    sensors = harness.mqtt()
    harness.run(generate, per_second=5)
