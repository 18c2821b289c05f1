"""Paho, Mosquitto's tools and the example sensor."""

import contextlib
import json
import queue
import subprocess
import sys

import paho.mqtt.client as paho
import pytest
from conftest import DEADLINE_SECONDS, ROOT
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties


class Client:
    """A session that lasts. Paho's own thread reconnects it."""

    def __init__(self, broker, name, protocol=paho.MQTTv5, transport="tcp"):
        self.messages, self.subacks = queue.Queue(), queue.Queue()
        lasting = Properties(PacketTypes.CONNECT)
        lasting.SessionExpiryInterval = 600
        is_5 = protocol == paho.MQTTv5
        self.paho = paho.Client(
            paho.CallbackAPIVersion.VERSION2,
            name,
            clean_session=None if is_5 else False,
            protocol=protocol,
            transport=transport,
        )
        self.paho.on_message = lambda _client, _data, message: self.messages.put(message)
        self.paho.on_subscribe = lambda _client, _data, _id, codes, _: self.subacks.put(codes)
        self.paho.reconnect_delay_set(0.05, 0.2)
        port = broker.mqtt_port if transport == "tcp" else broker.http_port
        terms = {"clean_start": False, "properties": lasting} if is_5 else {}
        self.paho.connect(broker.host, port, **terms)
        self.paho.loop_start()

    def subscribe(self, topic_filter, qos):
        self.paho.subscribe(topic_filter, qos)
        assert self.subacks.get(timeout=DEADLINE_SECONDS) == [qos]

    def receive(self):
        return self.messages.get(timeout=DEADLINE_SECONDS)

    def close(self):
        self.paho.disconnect()
        self.paho.loop_stop()


@pytest.fixture
def connect(broker):
    with contextlib.ExitStack() as clients:
        yield lambda *given: clients.enter_context(contextlib.closing(Client(broker, *given)))


@pytest.mark.parametrize("transport", ["tcp", "websockets"])
@pytest.mark.parametrize("protocol", [paho.MQTTv31, paho.MQTTv311, paho.MQTTv5])
def test_paho_gets_qos_2_exactly_once_through_a_kill(broker, connect, protocol, transport):
    subscriber = connect("subscriber", protocol, transport)
    subscriber.subscribe("numbers", 2)
    publisher = connect("publisher", protocol, transport)
    for number in range(300):
        publisher.paho.publish("numbers", number, qos=2)
    received = [subscriber.receive() for _ in range(30)]
    broker.restart()
    received += [subscriber.receive() for _ in range(270)]
    assert sorted(int(message.payload) for message in received) == list(range(300))
    publisher.paho.publish("numbers", "last", qos=2)
    assert subscriber.receive().payload == b"last"


def tool(broker, name, *arguments):
    return [f"mosquitto_{name}", "-h", broker.host, "-p", str(broker.mqtt_port), *arguments]


@pytest.mark.parametrize("version", ["31", "311", "5"])
def test_mosquittos_tools_use_a_session_across_a_kill(broker, version):
    display = tool(broker, "sub", "-V", version, "-c", "-i", "display", "-q", "2", "-t", "a/#")
    subprocess.run([*display, "-E"], check=True)
    for qos in "12":
        subprocess.run(
            tool(broker, "pub", "-V", version, "-q", qos, "-t", "a/b", "-m", qos), check=True
        )
    broker.restart()
    shown = subprocess.check_output([*display, "-C", "2", "-F", "%t %q %p"], text=True)
    assert shown.splitlines() == ["a/b 1 1", "a/b 2 2"]


def test_mosquitto_rr_gets_its_response(broker, connect):
    responder = connect("responder")
    responder.subscribe("requests", 1)
    command = tool(broker, "rr", "-t", "requests", "-e", "replies/1", "-m", "ping", "-W", "30")
    command += ["-D", "publish", "user-property", "unit", "celsius"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as requester:
        request = responder.receive()
        assert request.properties.UserProperty == [("unit", "celsius")]
        responder.paho.publish(request.properties.ResponseTopic, "pong")
        assert requester.communicate()[0] == b"pong\n"


def test_the_example_sensor_reports_and_its_status_follows_it(broker, connect):
    watcher = connect("watcher")
    watcher.subscribe("sensors/#", 1)
    sensor = [sys.executable, ROOT / "examples/sensor.py", f"--port={broker.mqtt_port}"]
    printed = subprocess.check_output([*sensor, "--count=3", "--interval=0.01"]).splitlines()
    seen = [watcher.receive().payload for _ in range(5)]
    assert [payload for payload in seen if payload != b"online"] == [*printed, b"offline"]
    assert [json.loads(line)["number"] for line in printed] == [0, 1, 2]

    watcher.paho.unsubscribe("sensors/#")
    watcher.subscribe("sensors/boiler/status", 1)
    assert watcher.receive().payload == b"offline"
    with subprocess.Popen(sensor, stdout=subprocess.DEVNULL) as process:
        try:
            assert watcher.receive().payload == b"online"
        finally:
            process.kill()
    assert watcher.receive().payload == b"offline"
