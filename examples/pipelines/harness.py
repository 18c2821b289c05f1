"""What the examples share: the broker's HTTP API, a thread for a generator, and `--count`."""

import argparse
import base64
import contextlib
import itertools
import json
import os
import queue
import sys
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

HERE = Path(__file__).parent
API = f"http://localhost:{os.environ.get('HTTP_PORT', '15672')}/api"
LOGIN = base64.b64encode(b"guest:guest").decode()

# Whatever is put here is printed by `run`.
results: queue.SimpleQueue[str] = queue.SimpleQueue()


def call(method: str, path: str, body: bytes | None = None) -> None:
    request = urllib.request.Request(f"{API}/{path}", body, method=method)
    request.add_header("Authorization", f"Basic {LOGIN}")
    try:
        urllib.request.urlopen(request).close()
    except urllib.error.HTTPError as refusal:
        sys.exit(json.load(refusal)["reason"])
    except OSError as error:
        sys.exit(f"no broker at {API}: {error}")


@contextlib.contextmanager
def pipeline(name: str) -> Iterator[None]:
    """Runs NAME.sql in the broker for as long as the example runs."""
    sql = (HERE / f"{name}.sql").read_text()
    call("PUT", f"pipelines/%2F/{name}", json.dumps({"sql": sql}).encode())
    try:
        yield
    finally:
        call("DELETE", f"pipelines/%2F/{name}")


def mqtt(results_topic: str | None = None) -> Client:
    """Connects. What comes at `results_topic` is printed."""
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _client, _data, message: results.put(message.payload.decode())
    client.connect("localhost", int(os.environ.get("MQTT_PORT", "1883")))
    if results_topic:
        client.subscribe(results_topic, qos=1)
    client.loop_start()
    return client


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def run(generate: Callable[[], object], per_second: float) -> None:
    """Calls `generate` at that rate, and prints the results until Ctrl-C."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--count", type=int, help="stop after this many results")
    count = parser.parse_args().count

    stopped = threading.Event()

    def keep_generating() -> None:
        while not stopped.wait(1 / per_second):
            generate()

    generator = threading.Thread(target=keep_generating, daemon=True)
    generator.start()
    with contextlib.suppress(KeyboardInterrupt):
        for result in itertools.islice(iter(results.get, None), count):
            print(result, flush=True)
    stopped.set()
    generator.join()
