"""Works through the queue `jobs`. Start several, and they share it.

Needs: pip install 'pika>=1.5'
"""

import contextlib
import os
import queue
import sys
from typing import cast

import pika
from pika.adapters.thread_safe_connection import Channel
from pika.spec import Basic

URL = pika.URLParameters(os.environ.get("AMQP_URL", "amqp://guest:guest@localhost"))


def work(channel: Channel, delivery: Basic.Deliver, _properties: object, body: bytes) -> None:
    print(f"done {body.decode(errors='replace')}", flush=True)
    # If this worker dies before the ack, another gets the job.
    channel.basic_ack(cast(int, delivery.delivery_tag))


closed: queue.SimpleQueue[Exception] = queue.SimpleQueue()
with pika.Connection(URL, on_close_callback=lambda _, reason: closed.put(reason)) as connection:
    channel = connection.channel()
    channel.queue_declare("jobs", durable=True)
    # One job at a time, so that the next goes to whichever worker is free.
    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("jobs", work)
    with contextlib.suppress(KeyboardInterrupt):
        sys.exit(f"the connection ended: {closed.get()}")
