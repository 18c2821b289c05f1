"""Asks rpc_server.py and prints its answer: python rpc_client.py hello

Needs: pip install 'pika>=1.5'
"""

import os
import queue
import sys

import pika

URL = pika.URLParameters(os.environ.get("AMQP_URL", "amqp://guest:guest@localhost"))
# Direct reply-to: answers come straight to this channel, with no queue to declare.
REPLIES = "amq.rabbitmq.reply-to"

answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
with pika.Connection(URL) as connection:
    channel = connection.channel()
    channel.queue_declare("shout", durable=True)
    channel.basic_consume(REPLIES, lambda _c, _d, _p, body: answers.put(body), auto_ack=True)
    request = pika.BasicProperties(reply_to=REPLIES)
    channel.basic_publish("", "shout", " ".join(sys.argv[1:]), request)
    try:
        print(answers.get(timeout=30).decode())
    except queue.Empty:
        sys.exit("no answer came; is rpc_server.py running?")
