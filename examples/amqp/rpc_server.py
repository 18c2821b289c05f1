"""Answers each request in the queue `shout` with its text in capitals."""

import os

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")

with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
    channel = connection.channel()
    channel.queue_declare("shout", durable=True)
    for delivery, request, body in channel.consume("shout"):
        if request.reply_to:
            channel.basic_publish(
                exchange="",
                routing_key=request.reply_to,
                body=body.decode(errors="replace").upper(),
                properties=pika.BasicProperties(correlation_id=request.correlation_id),
            )
        channel.basic_ack(delivery.delivery_tag)
