"""Answers each request in the queue `shout` with its text in capitals."""

import os
from typing import cast

import pika
from pika.adapters.blocking_connection import BlockingChannel
from pika.spec import Basic, BasicProperties

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")


def answer(
    channel: BlockingChannel, delivery: Basic.Deliver, request: BasicProperties, body: bytes
) -> None:
    if request.reply_to:
        channel.basic_publish(
            exchange="",
            routing_key=str(request.reply_to),
            body=body.decode(errors="replace").upper(),
            properties=BasicProperties(correlation_id=request.correlation_id),
        )
    channel.basic_ack(cast(int, delivery.delivery_tag))


with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
    channel = connection.channel()
    channel.queue_declare("shout", durable=True)
    channel.basic_consume("shout", answer)
    channel.start_consuming()
