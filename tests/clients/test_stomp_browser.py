"""@stomp/stompjs in headless Chromium, starting from the example page."""

import functools
import http.server
import json
import shutil
import subprocess
import threading
import urllib.request

import pytest
import websocket
from conftest import DEADLINE_SECONDS, ROOT, wait_until

STOMPJS = "@stomp/stompjs@7.5.0"
SITE = ROOT / "target" / "stompjs"
CHROMIUM = [
    "chromium",
    "--headless",
    "--no-sandbox",
    "--no-proxy-server",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost",
    "--remote-debugging-port=0",
]
ROUND_TRIP = """
(options => new Promise((resolve, reject) => {
  const client = new StompJs.Client({
    ...options,
    stompVersions: new StompJs.Versions([options.version]),
    connectHeaders: { login: "guest", passcode: "guest" },
    onStompError: frame => reject(frame.body),
    onWebSocketClose: event => reject(`closed: ${event.code}`),
  });
  const bodies = [
    new Uint8Array([0, 255, 10, 0]),
    new TextEncoder().encode("€".repeat(100000)),
    Uint8Array.from({ length: 300000 }, (_, index) => index % 251),
  ];
  const destination = `/queue/${crypto.randomUUID()}`;
  const intact = [];
  client.onConnect = () => {
    client.subscribe(destination, message => {
      intact.push(message.binaryBody.join() === bodies[intact.length].join());
      client.watchForReceipt(`r${intact.length}`, frame => {
        if (frame.headers["receipt-id"] === `r${bodies.length}`) {
          resolve([client.connectedVersion, ...intact]);
        }
      });
      message.ack({ receipt: `r${intact.length}` });
    }, { ack: "client" });
    client.publish({ destination, binaryBody: bodies[0] });
    client.publish({ destination, body: new TextDecoder().decode(bodies[1]) });
    client.publish({ destination, binaryBody: bodies[2] });
  };
  client.activate();
}))
"""


class Page:
    """A tab, driven through the DevTools protocol."""

    def __init__(self, debugging_port):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        request = urllib.request.Request(
            f"http://127.0.0.1:{debugging_port}/json/new", method="PUT"
        )
        address = json.load(opener.open(request))["webSocketDebuggerUrl"]
        self.socket = websocket.create_connection(address, DEADLINE_SECONDS, suppress_origin=True)

    def call(self, method, **params):
        self.socket.send(json.dumps({"id": 0, "method": method, "params": params}))
        return json.loads(self.socket.recv())["result"]

    def evaluate(self, script):
        answer = self.call(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")


@pytest.fixture(scope="module")
def site():
    SITE.mkdir(exist_ok=True)
    install = ["npm", "install", "--silent", "--no-audit", "--prefer-offline", STOMPJS]
    subprocess.run([*install, "--prefix", SITE], check=True)
    shutil.copy(ROOT / "examples" / "stomp" / "sensors.html", SITE)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=SITE)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://localhost:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    profile = tmp_path_factory.mktemp("chromium")
    port_file = profile / "DevToolsActivePort"
    with subprocess.Popen([*CHROMIUM, f"--user-data-dir={profile}", "about:blank"]) as chromium:
        try:
            wait_until("Chromium", lambda: port_file.exists() and "\n" in port_file.read_text())
            yield port_file.read_text().split()[0]
        finally:
            chromium.terminate()


@pytest.fixture
def page(broker, site, browser):
    broker.environment["TROIKA_LISTEN_GUEST_ORIGINS"] = json.dumps([site])
    broker.restart()
    page = Page(browser)
    page.call("Page.navigate", url=f"{site}/sensors.html?port={broker.http_port}")
    wait_until("the page", lambda: page.evaluate("typeof rows === 'object' && client.connected"))
    yield page
    page.call("Page.close")


def test_the_example_page_shows_what_sensors_publish(broker, page):
    def shows(text):
        return page.evaluate("document.getElementById('readings').innerText") == text

    publish = ["mosquitto_pub", "-p", str(broker.mqtt_port), "-t", "sensors/attic", "-q", "1", "-r"]
    for reading in ["21.5 °C", "<b>22</b>"]:
        subprocess.run([*publish, "-m", reading], check=True)
        wait_until(reading, functools.partial(shows, f"/topic/sensors.attic: {reading}"))

    page.evaluate("document.getElementById('readings').firstChild.textContent = ''")
    broker.restart()
    wait_until("the retained reading", lambda: shows("/topic/sensors.attic: <b>22</b>"))


def test_a_page_whose_origin_is_not_listed_is_no_guest(broker, page):
    broker.environment.clear()
    broker.restart()
    broker.wait_for_log("listen.guest_origins")
    assert not page.evaluate("client.connected")


def test_text_and_binary_bodies_at_both_paths_in_each_version(broker, page):
    for path in ["stomp", "ws"]:
        for version in ["1.0", "1.1", "1.2"]:
            options = {"brokerURL": f"ws://localhost:{broker.http_port}/{path}", "version": version}
            outcome = page.evaluate(f"{ROUND_TRIP}({json.dumps(options)})")
            assert outcome == [version, True, True, True], path
