"""stomp.py, Ruby's stomp gem, Perl's Net::Stomp and netcat."""

import os
import queue
import subprocess
import sys

import pytest
import stomp
from conftest import DEADLINE_SECONDS, ROOT

EXAMPLES = ROOT / "examples" / "stomp"


class Inbox(stomp.ConnectionListener):
    def __init__(self):
        self.frames = queue.Queue()
        self.on_message = self.on_error = self.frames.put
        self.beats = queue.Queue()

    def on_heartbeat(self):
        self.beats.put(None)

    def next(self):
        return self.frames.get(timeout=DEADLINE_SECONDS)


def connect(broker, version=stomp.Connection12, **options):
    connection, inbox = version([(broker.host, broker.stomp_port)], **options), Inbox()
    connection.set_listener("inbox", inbox)
    connection.connect("guest", "guest", wait=True)
    return connection, inbox


def drain(broker, destination):
    connection, inbox = connect(broker)
    connection.send(destination, "the end")
    connection.subscribe(destination, id="0")
    bodies = list(iter(lambda: inbox.next().body, "the end"))
    connection.disconnect(receipt="bye")
    return bodies


def run_example(broker, interpreter, script):
    environment = os.environ | {"STOMP_PORT": str(broker.stomp_port)}
    command = [interpreter, EXAMPLES / script]
    output = subprocess.check_output(command, env=environment, text=True, timeout=DEADLINE_SECONDS)
    return output.splitlines()


def test_the_python_example(broker):
    assert run_example(broker, sys.executable, "jobs.py") == ["working on a job from Python"]
    broker.restart()
    assert drain(broker, "/queue/jobs") == []


def test_the_ruby_example(broker):
    assert run_example(broker, "ruby", "jobs.rb") == ["working on a job from Ruby"]
    broker.restart()
    assert drain(broker, "/queue/jobs") == []
    assert drain(broker, "/queue/done") == ["a job from Ruby"]


def test_the_perl_example(broker):
    own = "/topic/news.perl: news from Perl"
    assert run_example(broker, "perl", "news.pl") == [own]
    publish = ["mosquitto_pub", "-p", str(broker.mqtt_port), "-q", "1"]
    subprocess.run([*publish, "-t", "news/sport/golf", "-m", "while away"], check=True)
    broker.restart()
    assert run_example(broker, "perl", "news.pl") == ["/topic/news.sport.golf: while away", own]


@pytest.mark.parametrize("version", [stomp.Connection10, stomp.Connection11, stomp.Connection12])
def test_stomp_py_acknowledges_in_a_transaction(broker, version):
    connection, inbox = connect(broker, version, auto_decode=False)
    connection.subscribe("/queue/q", id="0", ack="client")
    for body in [b"\0\xff\n", b"second"]:
        connection.send("/queue/q", body, headers={"note": "a:b é"})
    first, _second = inbox.next(), inbox.next()
    assert (first.body, first.headers["note"]) == (b"\0\xff\n", "a:b é")

    transaction = connection.begin()
    subscription = ["0"] if version is stomp.Connection11 else []
    ack_id = first.headers.get("ack", first.headers["message-id"])
    connection.ack(ack_id, *subscription, transaction=transaction)
    connection.commit(transaction)
    connection.disconnect(receipt="bye")
    assert drain(broker, "/queue/q") == ["second"]


def test_stomp_py_stays_connected_on_one_second_heart_beats(broker):
    connection, inbox = connect(broker, heartbeats=(1000, 1000))
    for _ in range(6):
        inbox.beats.get(timeout=DEADLINE_SECONDS)
    connection.subscribe("/topic/t", id="0")
    connection.send("/topic/t", "alive")
    assert inbox.next().body == "alive"


def test_frames_piped_into_netcat(broker):
    frames = b"CONNECT\n\n\0SEND\ndestination:/queue/jobs\nreceipt:1\n\nhello\0"
    command = ["nc", "-N", "localhost", str(broker.stomp_port)]
    assert b"RECEIPT\nreceipt-id:1\n" in subprocess.check_output(command, input=frames)
    assert drain(broker, "/queue/jobs") == ["hello"]
