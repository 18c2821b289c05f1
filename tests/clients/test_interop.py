"""Paho, pika and stomp.py, each used in its own everyday way, talking to one another."""

import queue

import paho.mqtt.client as mqtt
import pika
from conftest import DEADLINE_SECONDS
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from test_stomp import connect


def test_a_request_passes_through_all_three_and_the_reply_comes_back(broker):
    script, inbox = connect(broker)
    script.subscribe("/queue/front", id="0")
    worker = pika.BlockingConnection(pika.URLParameters(broker.amqp_url)).channel()
    worker.queue_declare("back", durable=True)

    replies = queue.Queue()
    device = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
    device.on_message = lambda _client, _data, message: replies.put(message)
    device.connect(broker.host, broker.mqtt_port)
    device.loop_start()
    device.subscribe("devices/10.0.0.7/replies", qos=1)
    request = Properties(PacketTypes.PUBLISH)
    request.ResponseTopic = "devices/10.0.0.7/replies"
    request.CorrelationData = b"\x00\xff"
    request.UserProperty = ("unit", "°C")
    device.publish("$queue/front", "21", qos=1, properties=request)

    frame = inbox.next()
    script.send("/queue/back", frame.body, headers=frame.headers | {"destination": "/queue/back"})

    _, asked, body = next(worker.consume("back", inactivity_timeout=DEADLINE_SECONDS))
    assert (body, asked.headers) == (b"21", {"unit": "°C"})
    answer = pika.BasicProperties(correlation_id=asked.correlation_id, headers={"count": 1})
    worker.basic_publish("", asked.reply_to, b"70", answer)

    reply = replies.get(timeout=DEADLINE_SECONDS)
    assert (reply.topic, reply.payload) == (request.ResponseTopic, b"70")
    assert reply.properties.CorrelationData == b"\x00\xff"
    assert reply.properties.UserProperty == [("count", "1")]
    device.disconnect()
