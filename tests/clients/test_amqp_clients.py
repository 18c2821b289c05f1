"""pika, aio-pika and RabbitMQ's Java client, and the AMQP examples."""

import asyncio
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import aio_pika
import pika
import pytest
from conftest import DEADLINE_SECONDS, ROOT

JARS = ("amqp-client", "slf4j-api", "slf4j-nop")


@contextmanager
def example(broker, name, *arguments):
    script = ROOT / "examples" / "amqp" / name
    command = [sys.executable, "-Werror::DeprecationWarning:__main__", script, *arguments]
    environment = os.environ | {"AMQP_URL": broker.amqp_url}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout
        finally:
            process.kill()


def test_the_work_queue_example_survives_a_crash(broker):
    with example(broker, "send_jobs.py", "a", "b") as output:
        assert output.read() == "sent a\nsent b\n"
    broker.restart()
    with example(broker, "worker.py") as output:
        assert [output.readline(), output.readline()] == ["done a\n", "done b\n"]


def test_the_rpc_example(broker):
    with example(broker, "rpc_server.py"), example(broker, "rpc_client.py", "hello") as output:
        assert output.read() == "HELLO\n"


def test_pika_recognises_each_kind_of_failure(broker):
    with pytest.raises(pika.exceptions.ProbableAuthenticationError):
        pika.BlockingConnection(pika.URLParameters(broker.amqp_url.replace(":guest", ":wrong")))
    with pytest.raises(pika.exceptions.ProbableAccessDeniedError):
        pika.BlockingConnection(pika.URLParameters(broker.amqp_url + "missing"))
    with pika.BlockingConnection(pika.URLParameters(broker.amqp_url)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        with pytest.raises(pika.exceptions.UnroutableError):
            channel.basic_publish("", "full", b"", mandatory=True)
        channel.queue_declare("full", arguments={"x-max-length": 0, "x-overflow": "reject-publish"})
        with pytest.raises(pika.exceptions.NackError):
            channel.basic_publish("", "full", b"")
        with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="404.*NOT_FOUND"):
            channel.basic_get("missing")


def test_aio_pika_restores_its_consumer_after_a_crash(broker):
    async def scenario():
        url = broker.amqp_url + "?reconnect_interval=0.1"
        async with await aio_pika.connect_robust(url) as connection:
            channel = await connection.channel()
            queue = await channel.declare_queue("jobs", durable=True)
            inbox = asyncio.Queue()
            await queue.consume(inbox.put)
            await channel.default_exchange.publish(aio_pika.Message(b"job"), "jobs")
            first = await inbox.get()
            broker.restart()
            second = await inbox.get()
            return [(message.body, message.redelivered) for message in (first, second)]

    seen = asyncio.run(asyncio.wait_for(scenario(), DEADLINE_SECONDS))
    assert seen == [(b"job", False), (b"job", True)]


def test_the_java_client(broker, tmp_path):
    path = ":".join([*(f"/usr/share/java/{jar}.jar" for jar in JARS), str(tmp_path)])
    source = Path(__file__).with_name("AmqpScenario.java")
    subprocess.run(
        ["javac", "-Xlint:all,-path", "-Werror", "-cp", path, "-d", tmp_path, source], check=True
    )
    command = ["java", "-cp", path, "AmqpScenario", broker.amqp_url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as java:
        try:
            assert [java.stdout.readline().strip() for _ in range(7)] == [
                "confirmed 1000",
                "returned 312",
                "dead letter rejected, attempt 1",
                "committed kept",
                "answered PING",
                "cancelled",
                "waiting for a restart",
            ]
            broker.restart()
            assert java.stdout.read() == "recovered held, redelivered true\n"
            assert java.wait() == 0
        finally:
            java.kill()
