"""`guest` from another address, which takes a network namespace of the test's own."""

import socket
import subprocess
import sys
from pathlib import Path

from conftest import DEADLINE_SECONDS, Broker

OTHER = "192.0.2.1"

MQTT_GUEST = b"\x10\x1a\0\x04MQTT\x04\xc2\0\0\0\0\0\x05guest\0\x05guest"
MQTT_NOBODY = b"\x10\x0c\0\x04MQTT\x04\x02\0\0\0\0"
STOMP_GUEST = b"CONNECT\naccept-version:1.2\nlogin:guest\npasscode:guest\n\n\0"
STOMP_NOBODY = b"CONNECT\naccept-version:1.2\n\n\0"
AMQP_GUEST = (
    b"AMQP\0\0\x09\x01\x01\0\0\0\0\0\x24"
    b"\0\x0a\0\x0b\0\0\0\0\x05PLAIN\0\0\0\x0c\0guest\0guest\x05en_US\xce"
)
# The listener, what is sent, and what comes back if that is accepted.
LOGINS = [
    ("mqtt", MQTT_GUEST, b"\x20\x02\0\0"),
    ("mqtt", MQTT_NOBODY, b"\x20\x02\0\0"),
    ("stomp", STOMP_GUEST, b"CONNECTED"),
    ("stomp", STOMP_NOBODY, b"CONNECTED"),
    ("amqp", AMQP_GUEST, b"\0\x0a\0\x1e"),
]


def test_guests_are_refused_from_another_address(tmp_path):
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child"]
    set_up = f'ip link set lo up && ip address add {OTHER} dev lo && exec "$@"'
    script = ["sh", "-c", set_up, "sh", sys.executable, __file__]
    subprocess.run([*isolated, *script], cwd=tmp_path, check=True)
    assert (tmp_path / "data").is_dir()


def accepted(broker, source):
    """For each login, whether it gets in from `source`."""
    outcomes = []
    for listener, login, acceptance in LOGINS:
        address = (broker.host, broker.ports[listener])
        with socket.create_connection(address, DEADLINE_SECONDS, (source, 0)) as client:
            client.sendall(login)
            client.shutdown(socket.SHUT_WR)
            outcomes.append(acceptance in client.makefile("rb").read())
    return outcomes


def scenario():
    broker = Broker(Path.cwd())
    broker.start()
    assert all(accepted(broker, "127.0.0.1"))
    assert not any(accepted(broker, OTHER))

    broker.environment["TROIKA_LISTEN_WEBSOCKET"] = f"{OTHER}:0"
    broker.restart()
    assert not any(accepted(broker, "127.0.0.1") + accepted(broker, OTHER))
    broker.kill()


if __name__ == "__main__":
    scenario()
