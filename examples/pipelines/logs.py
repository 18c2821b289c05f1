"""Log lines from an AMQP queue, checked against regular expressions.

Needs: pip install paho-mqtt pika
"""

import os
import random

import harness
import pika

URL = pika.URLParameters(os.environ.get("AMQP_URL", "amqp://guest:guest@localhost"))
LINES = [
    '{} "GET /index.html" 200 5120',
    '{} "GET /logo.png" 304 0',
    '{} "POST /orders" 201 88',
    "sshd: Accepted publickey for deploy from {}",
    '{} "POST /orders" 503 19',
    '{} "GET /../../secrets" 404 0',
    "sshd: Failed password for root from {}",
]


def generate() -> None:
    line = random.choice(LINES).format(f"192.0.2.{random.randrange(1, 255)}")
    channel.basic_publish(exchange="", routing_key="logs", body=line)


def watch() -> None:
    # A connection of pika's belongs to one thread.
    matches = pika.BlockingConnection(URL).channel()
    for _method, _properties, body in matches.consume("suspicious", auto_ack=True):
        harness.results.put(str(body or b"", "utf-8"))


# The pipeline declares both queues.
with harness.pipeline("logs"):
    channel = pika.BlockingConnection(URL).channel()
    harness.in_background(watch)
    harness.run(generate, per_second=20)
