"""Works through the queue `jobs`. Start several, and they share it."""

import os

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")

with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
    channel = connection.channel()
    channel.queue_declare("jobs", durable=True)
    # One job at a time, so that the next goes to whichever worker is free.
    channel.basic_qos(prefetch_count=1)
    for delivery, _properties, body in channel.consume("jobs"):
        print(f"done {body.decode()}", flush=True)
        # If this worker dies before the ack, another gets the job.
        channel.basic_ack(delivery.delivery_tag)
