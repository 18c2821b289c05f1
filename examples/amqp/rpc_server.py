"""Answers each request in the queue `shout` with its text in capitals.

Needs: pip install 'pika>=1.5'
"""

import contextlib
import os
import queue
import sys
from typing import cast

import pika
from pika.adapters.thread_safe_connection import Channel
from pika.spec import Basic, BasicProperties

URL = pika.URLParameters(os.environ.get("AMQP_URL", "amqp://guest:guest@localhost"))


def answer(
    channel: Channel, delivery: Basic.Deliver, request: BasicProperties, body: bytes
) -> None:
    if request.reply_to:
        channel.basic_publish(
            exchange="",
            routing_key=str(request.reply_to),
            body=body.decode(errors="replace").upper(),
            properties=BasicProperties(correlation_id=request.correlation_id),
        )
    channel.basic_ack(cast(int, delivery.delivery_tag))


closed: queue.SimpleQueue[Exception] = queue.SimpleQueue()
with pika.Connection(URL, on_close_callback=lambda _, reason: closed.put(reason)) as connection:
    channel = connection.channel()
    channel.queue_declare("shout", durable=True)
    channel.basic_consume("shout", answer)
    with contextlib.suppress(KeyboardInterrupt):
        sys.exit(f"the connection ended: {closed.get()}")
