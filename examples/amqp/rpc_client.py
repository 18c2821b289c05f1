"""Asks rpc_server.py and prints its answer: python rpc_client.py hello"""

import os
import sys

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")
# Direct reply-to: answers come straight to this channel, with no queue to declare.
REPLIES = "amq.rabbitmq.reply-to"

with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
    channel = connection.channel()
    channel.queue_declare("shout", durable=True)

    def show(_channel: object, _delivery: object, _properties: object, answer: bytes) -> None:
        print(answer.decode())
        channel.stop_consuming()

    channel.basic_consume(REPLIES, show, auto_ack=True)
    request = pika.BasicProperties(reply_to=REPLIES)
    channel.basic_publish("", "shout", " ".join(sys.argv[1:]), request)
    channel.start_consuming()
