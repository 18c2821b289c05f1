"""Works through the queue `jobs`. Start several, and they share it."""

import os
from typing import cast

import pika
from pika.adapters.blocking_connection import BlockingChannel
from pika.spec import Basic, BasicProperties

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")


def work(
    channel: BlockingChannel, delivery: Basic.Deliver, _properties: BasicProperties, body: bytes
) -> None:
    print(f"done {body.decode(errors='replace')}", flush=True)
    # If this worker dies before the ack, another gets the job.
    channel.basic_ack(cast(int, delivery.delivery_tag))


with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
    channel = connection.channel()
    channel.queue_declare("jobs", durable=True)
    # One job at a time, so that the next goes to whichever worker is free.
    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("jobs", work)
    channel.start_consuming()
