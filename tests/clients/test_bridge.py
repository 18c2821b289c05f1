"""Troika's bridge against Mosquitto, and Mosquitto's bridge against Troika."""

import getpass
import os
import queue
import shutil
import socket
import subprocess

import paho.mqtt.client as paho
import pytest
from conftest import DEADLINE_SECONDS, wait_until


class Mosquitto:
    host = "127.0.0.1"

    def __init__(self, directory):
        self.directory = directory
        self.process = None
        with socket.create_server((self.host, 0)) as placeholder:
            self.mqtt_port = placeholder.getsockname()[1]

    def start(self, *settings):
        program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "mosquitto is not installed"
        lines = [
            f"user {getpass.getuser()}",
            f"listener {self.mqtt_port} {self.host}",
            "allow_anonymous true",
            "persistence true",
            *settings,
        ]
        (self.directory / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        log = self.directory / "mosquitto.log"
        with log.open("wb") as output:
            command = [program, "-c", "mosquitto.conf"]
            self.process = subprocess.Popen(command, cwd=self.directory, stderr=output)
        wait_until("Mosquitto to start", lambda: " running" in log.read_text())

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(DEADLINE_SECONDS)


class Client:
    """A persistent session, subscribed to every topic."""

    def __init__(self, broker):
        self.messages = queue.Queue()
        subscribed = queue.Queue()
        self.paho = paho.Client(paho.CallbackAPIVersion.VERSION2, "test", clean_session=False)
        self.paho.on_message = lambda _client, _data, message: self.messages.put(message)
        self.paho.on_subscribe = lambda *_: subscribed.put(True)
        self.paho.connect(broker.host, broker.mqtt_port)
        self.paho.subscribe("#", qos=1)
        self.paho.loop_start()
        subscribed.get(timeout=DEADLINE_SECONDS)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.paho.disconnect()
        self.paho.loop_stop()

    def publish(self, topic, body, qos=1):
        self.paho.publish(topic, body, qos).wait_for_publish(DEADLINE_SECONDS)

    def receive(self):
        message = self.messages.get(timeout=DEADLINE_SECONDS)
        return message.topic, message.payload.decode()


@pytest.fixture
def mosquitto(tmp_path):
    mosquitto = Mosquitto(tmp_path)
    yield mosquitto
    mosquitto.stop()


def bridge_troika_to(mosquitto, broker, protocol="5"):
    settings = broker.directory / "troika.toml"
    settings.write_text(f"""
        [[bridges]]
        name = "hub"
        address = "{mosquitto.host}:{mosquitto.mqtt_port}"
        client_id = "edge"
        protocol = "{protocol}"
        topics = [{{ filter = "t/#", direction = "both", remote_prefix = "site/" }}]
    """)
    broker.environment["TROIKA_CONFIG"] = str(settings)
    broker.restart()
    broker.wait_for_log("bridge hub is linked")


def assert_each_message_arrives_once(edge, hub):
    """Each is sent after the last has crossed, so an echo would be in line ahead of it."""
    with Client(edge) as here, Client(hub) as there:
        sides = [(here, "t/a"), (there, "site/t/a")]
        for number, (sender, topic) in enumerate(sides * 3):
            sender.publish(topic, str(number))
            for receiver, name in sides:
                assert receiver.receive() == (name, str(number))


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_troika_bridges_both_ways_without_echoes(broker, mosquitto, protocol):
    mosquitto.start()
    bridge_troika_to(mosquitto, broker, protocol)
    assert_each_message_arrives_once(edge=broker, hub=mosquitto)


def test_troika_buffers_through_a_kill_while_mosquitto_is_down(broker, mosquitto):
    mosquitto.start()
    bridge_troika_to(mosquitto, broker)
    with Client(mosquitto):
        pass
    mosquitto.stop()
    with Client(broker) as here:
        for number in range(100):
            here.publish("t/a", str(number), qos=number % 2)
    broker.restart()
    mosquitto.start()
    with Client(mosquitto) as there:
        assert [there.receive() for _ in range(100)] == [("site/t/a", str(n)) for n in range(100)]


def test_what_mosquitto_does_not_authorise_is_kept(broker, mosquitto, tmp_path):
    (tmp_path / "acl").write_text("topic readwrite site/t/allowed\n")
    mosquitto.start("acl_file acl")
    bridge_troika_to(mosquitto, broker)
    with Client(mosquitto) as there, Client(broker) as here:
        here.paho.unsubscribe("#")
        here.paho.subscribe("$queue/bridge.hub.refused", qos=1)
        here.publish("t/forbidden", "1")
        here.publish("t/allowed", "2")
        assert there.receive() == ("site/t/allowed", "2")
        assert here.receive()[1] == "1"
    broker.wait_for_log("NotAuthorized")


@pytest.mark.parametrize("protocol", ["mqttv50", "mqttv311", "mqttv31"])
def test_mosquitto_bridges_both_ways_without_echoes(broker, mosquitto, protocol):
    mosquitto.start(
        "connection hub",
        f"address {broker.host}:{broker.mqtt_port}",
        f"bridge_protocol_version {protocol}",
        "remote_clientid edge",
        'topic t/# both 1 "" site/',
    )
    # Mosquitto subscribes before it publishes, so this shows that both directions are up.
    with Client(broker) as there, Client(mosquitto) as here:
        here.publish("t/ready", "")
        assert there.receive() == ("site/t/ready", "")
        assert here.receive() == ("t/ready", "")
    assert_each_message_arrives_once(edge=mosquitto, hub=broker)
