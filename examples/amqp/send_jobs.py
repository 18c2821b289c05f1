"""Puts each argument in the queue `jobs`: python send_jobs.py resize.png convert.pdf"""

import os
import sys

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")

with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
    channel = connection.channel()
    channel.queue_declare("jobs", durable=True)
    # With confirms on, basic_publish returns only once the job is on disk.
    channel.confirm_delivery()
    for job in sys.argv[1:]:
        channel.basic_publish(exchange="", routing_key="jobs", body=job, mandatory=True)
        print(f"sent {job}")
