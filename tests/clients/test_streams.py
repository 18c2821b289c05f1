"""Streams with pika, as RabbitMQ's users read them, and with paho."""

import datetime
import itertools
import queue

import paho.mqtt.client as mqtt
import pika
from conftest import DEADLINE_SECONDS
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties


def open_channel(broker):
    channel = pika.BlockingConnection(pika.URLParameters(broker.amqp_url)).channel()
    arguments = {"x-queue-type": "stream", "x-max-age": "7D", "x-max-length-bytes": 20_000_000_000}
    channel.queue_declare("history", durable=True, arguments=arguments)
    channel.basic_qos(prefetch_count=2)
    channel.confirm_delivery()
    return channel


def read(broker, count, arguments):
    """Acknowledges `count` messages, and gives the offset and the body of each."""
    channel = open_channel(broker)
    deliveries = channel.consume(
        "history", arguments=arguments, inactivity_timeout=DEADLINE_SECONDS
    )
    seen = []
    for method, properties, body in itertools.islice(deliveries, count):
        seen.append((properties.headers["x-stream-offset"], body.decode()))
        channel.basic_ack(method.delivery_tag)
    channel.basic_qos(prefetch_count=2)
    channel.connection.close()
    return seen


def test_pika_replays_from_each_start_and_resumes_by_name(broker):
    channel = open_channel(broker)
    for number, word in enumerate("abcde"):
        headers = {"odd": number % 2 == 1, "x-stream-offset": 99}
        channel.basic_publish("", "history", word, pika.BasicProperties(headers=headers))
    broker.restart()

    everything = list(enumerate("abcde"))
    yesterday = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=1)
    for start, first in [("first", 0), ("last", 4), (2, 2), (yesterday, 0), ("1D", 0)]:
        assert read(broker, 5 - first, {"x-stream-offset": start}) == everything[first:]
    assert read(broker, 2, {"x-stream-offset": 0, "x-selector": "odd"}) == [(1, "b"), (3, "d")]

    named = {"x-stream-offset": "first", "x-stream-name": "audit"}
    assert read(broker, 3, named) == everything[:3]
    broker.restart()
    assert read(broker, 2, named) == everything[3:]


def test_paho_replays_what_sensors_sent(broker):
    open_channel(broker).queue_bind("history", "amq.topic", "sensors.#")
    messages = queue.Queue()
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
    client.on_message = lambda _client, _data, message: messages.put(message)
    client.connect(broker.host, broker.mqtt_port)
    client.loop_start()
    for room in ("hall", "attic"):
        client.publish(f"sensors/{room}/temp", "21", qos=1).wait_for_publish(DEADLINE_SECONDS)
    start = Properties(PacketTypes.SUBSCRIBE)
    start.UserProperty = ("x-stream-offset", "1")
    client.subscribe("$stream/history", qos=1, properties=start)

    message = messages.get(timeout=DEADLINE_SECONDS)
    client.disconnect()
    assert message.topic == "sensors/attic/temp"
    assert message.properties.UserProperty == [("x-stream-offset", "1")]
