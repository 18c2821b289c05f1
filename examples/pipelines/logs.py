"""Log lines from an AMQP queue, checked against regular expressions.

Needs: pip install paho-mqtt 'pika>=1.5'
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


def show(_channel: object, _delivery: object, _properties: object, body: bytes) -> None:
    harness.results.put(body.decode())


# The pipeline declares both queues.
with harness.pipeline("logs"), pika.Connection(URL) as connection:
    channel = connection.channel()
    channel.basic_consume("suspicious", show, auto_ack=True)
    harness.run(generate, per_second=20)
