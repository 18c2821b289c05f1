"""Stock clients, given no address and no login, against a broker given no settings.

The default ports may be in use here, so the scenario runs in a network namespace of its own.
"""

import queue
import subprocess
import sys
from pathlib import Path

import pika
import stomp
from conftest import BINARY, DEADLINE_SECONDS, clean_environment, wait_until


def test_stock_clients_need_no_set_up(tmp_path):
    # With a process namespace too, nothing that the scenario starts can outlive it.
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child"]
    script = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, __file__]
    subprocess.run([*isolated, *script], cwd=tmp_path, env=clean_environment(), check=True)
    assert (tmp_path / "data").is_dir()


class Bodies(stomp.ConnectionListener):
    def __init__(self):
        self.received = queue.Queue()

    def on_receipt(self, frame):
        self.received.put("subscribed")

    def on_message(self, frame):
        self.received.put(frame.body)


def scenario():
    log = Path("troika.log")
    broker = subprocess.Popen([BINARY], stdout=log.open("wb"))
    wait_until("start-up", lambda: " is ready" in log.read_text())
    for name, port in {"mqtt": 1883, "amqp": 5672, "stomp": 61613, "http": 15672}.items():
        assert f"{name} listens on 127.0.0.1:{port}" in log.read_text()

    worker = pika.BlockingConnection().channel()
    worker.confirm_delivery()
    worker.queue_declare("readings", durable=True)
    worker.queue_bind("readings", "amq.topic", "sensors.#")
    script, bodies = stomp.Connection(), Bodies()
    script.set_listener("", bodies)
    script.connect(wait=True)
    script.subscribe("/topic/sensors.#", id="0", receipt="r")
    assert bodies.received.get(timeout=DEADLINE_SECONDS) == "subscribed"
    display = ["mosquitto_sub", "-t", "sensors/#", "-q", "1", "-c", "-i", "display"]
    subprocess.run([*display, "-E"], check=True)

    subprocess.run(["mosquitto_pub", "-t", "sensors/a", "-q", "1", "-m", "mqtt"], check=True)
    worker.basic_publish("amq.topic", "sensors.b", b"amqp")
    script.send("/topic/sensors.c", "stomp")

    expected = ["mqtt", "amqp", "stomp"]
    assert [bodies.received.get(timeout=DEADLINE_SECONDS) for _ in expected] == expected
    assert [worker.basic_get("readings")[2].decode() for _ in expected] == expected
    shown = subprocess.check_output([*display, "-v", "-C", "3"], text=True)
    assert shown.splitlines() == ["sensors/a mqtt", "sensors/b amqp", "sensors/c stomp"]
    broker.terminate()
    assert broker.wait() == 0


if __name__ == "__main__":
    scenario()
