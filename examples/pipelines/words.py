"""Running word counts over sentences. Needs: pip install paho-mqtt"""

import random

import harness

SUBJECTS = ["The pump", "A valve", "The night shift", "Every sensor"]
VERBS = ["watches", "follows", "warms", "outlasts"]
OBJECTS = ["the boiler", "the tank", "a valve", "the pump"]


def generate() -> None:
    sentence = " ".join(random.choice(part) for part in (SUBJECTS, VERBS, OBJECTS))
    client.publish("words/sentences", f"{sentence}.", qos=1)


with harness.pipeline("words"):
    client = harness.mqtt("words/counts")
    harness.run(generate, per_second=5)
