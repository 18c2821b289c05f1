"""A client library sends itself numbered messages, and checks each one that comes back.

Usage: clients.py paho|pika|stomp.py PORT BODY_BYTES WINDOW SECONDS

Messages are stored, confirmed and acknowledged, on one connection with the library's own socket
options. It prints how many there were and the seconds that they took.
"""

import queue
import random
import signal
import sys
import time
import uuid
from collections.abc import Callable
from typing import Any

HOST = "127.0.0.1"
NAME = f"bench-{uuid.uuid4().hex[:8]}"
NUMBER_BYTES = 8
PATIENCE_SECONDS = 15


class Flow:
    """Keeps up to a window of messages on their way, until its time is up."""

    def __init__(self, body_bytes: int, window: int, seconds: float) -> None:
        self.filler = random.randbytes(max(body_bytes - NUMBER_BYTES, 0))
        self.window, self.seconds = window, seconds
        self.sent = self.confirmed = self.delivered = 0
        self.started = self.elapsed = 0.0

    def body(self, number: int) -> bytes:
        return number.to_bytes(NUMBER_BYTES) + self.filler

    def advance(self, publish: Callable[[bytes], object]) -> None:
        self.started = self.started or time.perf_counter()
        self.elapsed = time.perf_counter() - self.started
        limit = min(self.confirmed, self.delivered) + self.window
        while self.sent < limit and (self.elapsed < self.seconds or not self.sent):
            publish(self.body(self.sent))
            self.sent += 1

    def confirm(self, count: int = 1) -> None:
        self.confirmed += count
        if self.confirmed > self.sent:
            sys.exit("the broker confirmed more than was sent")

    def deliver(self, body: bytes | bytearray) -> None:
        if body != self.body(self.delivered):
            sys.exit(f"something else came when message {self.delivered} was due")
        self.delivered += 1

    @property
    def is_done(self) -> bool:
        return self.elapsed >= self.seconds and self.sent == self.confirmed == self.delivered

    def __str__(self) -> str:
        return f"of {self.sent} messages, {self.confirmed} were confirmed and {self.delivered} came"


def run_paho(flow: Flow, port: int) -> None:
    from paho.mqtt.client import Client, MQTTMessage
    from paho.mqtt.enums import CallbackAPIVersion

    def on_publish(*_: object) -> None:
        flow.confirm()

    def on_message(_client: Client, _data: object, message: MQTTMessage) -> None:
        flow.deliver(message.payload)

    def publish(body: bytes) -> None:
        client.publish(NAME, body, qos=1)

    def serve() -> None:
        if error := client.loop():
            sys.exit(f"{error!r}: {flow}")

    client, subscribed = Client(CallbackAPIVersion.VERSION2, NAME, clean_session=False), []
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.on_publish, client.on_message = on_publish, on_message
    client.max_inflight_messages = flow.window
    client.connect(HOST, port)
    client.subscribe(NAME, qos=1)
    while not subscribed:
        serve()
    flow.advance(publish)
    while not flow.is_done:
        serve()
        flow.advance(publish)
    client.disconnect()


def run_pika(flow: Flow, port: int) -> None:
    import pika
    from pika.channel import Channel
    from pika.frame import Method
    from pika.spec import Basic

    persistent = pika.BasicProperties(delivery_mode=pika.DeliveryMode.Persistent)
    unconfirmed: set[int] = set()

    def on_channel(channel: Channel) -> None:
        def publish(body: bytes) -> None:
            unconfirmed.add(flow.sent + 1)
            channel.basic_publish("", NAME, body, persistent)

        def advance() -> None:
            flow.advance(publish)
            if flow.is_done:
                connection.close()

        def on_confirm(frame: Method[Any]) -> None:
            tag = frame.method.delivery_tag
            if not isinstance(frame.method, Basic.Ack) or tag not in unconfirmed:
                sys.exit(f"the broker sent {frame.method}")
            tags = {it for it in unconfirmed if it <= tag} if frame.method.multiple else {tag}
            unconfirmed.difference_update(tags)
            flow.confirm(len(tags))
            advance()

        def on_message(_channel: Channel, delivery: Basic.Deliver, _: object, body: bytes) -> None:
            flow.deliver(body)
            channel.basic_ack(delivery.delivery_tag or 0)
            advance()

        channel.confirm_delivery(on_confirm)
        channel.queue_declare(NAME, durable=True, callback=lambda _: None)
        channel.basic_qos(prefetch_count=flow.window)
        channel.basic_consume(NAME, on_message, callback=lambda _: advance())

    def on_open(_connection: object) -> None:
        connection.channel(on_open_callback=on_channel)

    def on_close(_connection: object, reason: BaseException) -> None:
        if not flow.is_done:
            sys.exit(f"{reason!r}: {flow}")
        connection.ioloop.stop()

    connection = pika.SelectConnection(
        pika.ConnectionParameters(HOST, port),
        on_open_callback=on_open,
        on_open_error_callback=on_close,
        on_close_callback=on_close,
    )
    connection.ioloop.start()


def run_stomp(flow: Flow, port: int) -> None:
    import stomp

    def publish(body: bytes) -> None:
        connection.send(destination, body, persistent="true", receipt=str(flow.sent))

    frames: queue.SimpleQueue[stomp.utils.Frame] = queue.SimpleQueue()
    listener, destination = stomp.ConnectionListener(), f"/queue/{NAME}"
    listener.on_message = listener.on_receipt = listener.on_error = frames.put
    connection = stomp.Connection12([(HOST, port)], vhost="/", auto_decode=False)
    connection.set_listener("frames", listener)
    connection.connect("guest", "guest", wait=True)
    terms = {"prefetch-count": flow.window, "receipt": "subscribed"}
    connection.subscribe(destination, "0", "client-individual", terms)
    if (frame := frames.get()).cmd != "RECEIPT":
        sys.exit(f"the broker sent {frame}")
    flow.advance(publish)
    while not flow.is_done:
        frame = frames.get()
        if frame.cmd == "MESSAGE":
            flow.deliver(frame.body)
            connection.ack(frame.headers["ack"])
        elif frame.cmd == "RECEIPT":
            flow.confirm()
        else:
            sys.exit(f"the broker sent {frame}")
        flow.advance(publish)
    connection.disconnect(receipt="bye")


def main() -> None:
    library, port, body_bytes, window, seconds = sys.argv[1:]
    flow = Flow(int(body_bytes), int(window), float(seconds))
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"the broker stalled: {flow}"))
    signal.alarm(int(flow.seconds) + PATIENCE_SECONDS)
    {"paho": run_paho, "pika": run_pika, "stomp.py": run_stomp}[library](flow, int(port))
    print(flow.delivered, flow.elapsed)


if __name__ == "__main__":
    main()
