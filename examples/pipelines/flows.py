"""Network flows, counted by country. Needs: pip install paho-mqtt

The addresses are those reserved for documentation, and countries.csv gives them made-up countries.
"""

import json
import random

import harness

NETWORKS = ["192.0.2.", "198.51.100.", "203.0.113.", "2001:db8::", "10.0.0."]


def generate() -> None:
    flow = {
        # Routers report a little late, and out of order.
        "ts": harness.now_ms() - random.randrange(500),
        "src": f"{random.choice(NETWORKS)}{random.randrange(1, 255)}",
        "port": random.choice([22, 53, 443]),
        "bytes": random.randrange(40, 100_000),
    }
    client.publish(f"flows/router-{random.randrange(3)}", json.dumps(flow), qos=1)


harness.call("PUT", "tables/%2F/countries", (harness.HERE / "countries.csv").read_bytes())
with harness.pipeline("flows"):
    client = harness.mqtt("traffic/+")
    harness.run(generate, per_second=200)
