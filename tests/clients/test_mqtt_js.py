"""MQTT.js, over WebSocket and TCP. The scenario is in mqtt_js.cjs."""

import os
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT

PACKAGE = "mqtt@5.18.1"


@pytest.fixture(scope="module")
def node_modules():
    prefix = ROOT / "target" / PACKAGE
    if not (prefix / "package-lock.json").exists():
        install = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run([*install, "--prefix", prefix, PACKAGE], check=True)
    return prefix / "node_modules"


@pytest.mark.parametrize("level", ["3", "4", "5"])
@pytest.mark.parametrize(
    "url", ["ws://{host}:{http}/mqtt", "ws://{host}:{websocket}/ws", "mqtt://{host}:{mqtt}"]
)
def test_mqtt_js(broker, node_modules, url, level):
    broker.environment["TROIKA_LISTEN_WEBSOCKET"] = "localhost:0"
    broker.restart()
    script = Path(__file__).with_name("mqtt_js.cjs")
    command = ["node", script, url.format(host=broker.host, **broker.ports), level]
    environment = os.environ | {"NODE_PATH": str(node_modules)}
    assert subprocess.check_output(command, env=environment, timeout=60) == b"done\n"
