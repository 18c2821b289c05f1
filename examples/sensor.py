"""A temperature sensor that reports over MQTT 5, and keeps an online/offline status.

    pip install paho-mqtt
    python examples/sensor.py

Watch it with `mosquitto_sub -v -t 'sensors/#'`, as the key `sensors.#` on AMQP's `amq.topic`, or at
STOMP's `/topic/sensors.#`. Kill it, and the broker sets its status to `offline`.
It logs in with TROIKA_USER and TROIKA_PASSWORD, if they are set.
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import sys
import time

from paho.mqtt.client import Client, ConnectFlags, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="A temperature sensor that reports over MQTT 5.")
    parser.add_argument("--name", default="boiler")
    parser.add_argument("--host", default="localhost")
    parser.add_argument("--port", type=int, default=1883)
    parser.add_argument("--interval", type=float, default=1, help="seconds between readings")
    parser.add_argument("--count", type=int, help="stop after this many readings")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    topic = f"sensors/{arguments.name}"
    client = Client(CallbackAPIVersion.VERSION2, f"sensor-{arguments.name}", protocol=MQTTv5)
    client.username_pw_set(os.environ.get("TROIKA_USER"), os.environ.get("TROIKA_PASSWORD"))
    client.will_set(f"{topic}/status", "offline", qos=1, retain=True)

    @client.connect_callback()
    def announce(
        client: Client, _data: None, _flags: ConnectFlags, reason: ReasonCode, _terms: object
    ) -> None:
        if reason.is_failure:
            print(f"the broker refused the connection: {reason}", file=sys.stderr)
        else:
            client.publish(f"{topic}/status", "online", qos=1, retain=True)

    try:
        client.connect(arguments.host, arguments.port, keepalive=10)
    except OSError as error:
        sys.exit(f"no broker at {arguments.host}:{arguments.port}: {error}")
    # This thread reconnects, and sends again whatever the broker has not acknowledged.
    client.loop_start()

    properties = Properties(PacketTypes.PUBLISH)
    properties.ContentType = "application/json"
    with contextlib.suppress(KeyboardInterrupt):
        for number in itertools.islice(itertools.count(), arguments.count):
            reading = json.dumps({"number": number, "celsius": round(random.gauss(60, 2), 1)})
            client.publish(f"{topic}/temperature", reading, qos=1, properties=properties)
            print(reading, flush=True)
            time.sleep(arguments.interval)

    # Acknowledgements come in order, so this one covers every reading.
    last = client.publish(f"{topic}/status", "offline", qos=1, retain=True)
    if last.rc:
        sys.exit("the broker is away, so the last readings were not sent")
    last.wait_for_publish()
    client.disconnect()
    client.loop_stop()


if __name__ == "__main__":
    main()
