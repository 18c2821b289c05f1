"""Puts each argument in the queue `jobs`: python send_jobs.py resize.png convert.pdf

Needs: pip install 'pika>=1.5'
"""

import os
import queue
import sys

import pika
from pika.frame import Method
from pika.spec import Basic

URL = pika.URLParameters(os.environ.get("AMQP_URL", "amqp://guest:guest@localhost"))

confirms: queue.SimpleQueue[Method] = queue.SimpleQueue()
with pika.Connection(URL) as connection:
    channel = connection.channel()
    channel.queue_declare("jobs", durable=True)
    channel.confirm_delivery(confirms.put)
    for job in sys.argv[1:]:
        channel.basic_publish(exchange="", routing_key="jobs", body=job)
        # The confirm comes only once the job is on disk.
        if not isinstance(confirms.get(timeout=30).method, Basic.Ack):
            sys.exit(f"the broker refused {job}")
        print(f"sent {job}")
