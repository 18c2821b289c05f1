"""Sends a job, takes it back and acknowledges it. Needs: pip install stomp.py"""

import os
import threading

import stomp


class Worker(stomp.ConnectionListener):
    def on_message(self, frame: stomp.utils.Frame) -> None:
        print("working on", frame.body)
        connection.ack(frame.headers["ack"])
        done.set()


done = threading.Event()
connection = stomp.Connection12([("localhost", int(os.environ.get("STOMP_PORT", "61613")))])
connection.set_listener("worker", Worker())
connection.connect("guest", "guest", wait=True)
connection.send("/queue/jobs", "a job from Python")
connection.subscribe("/queue/jobs", id="0", ack="client-individual")
done.wait()
# Its receipt says that all before it is on disk.
connection.disconnect(receipt="bye")
