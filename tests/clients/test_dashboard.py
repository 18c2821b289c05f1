"""The dashboard in headless Chromium."""

import json
import shlex
import subprocess
import urllib.error
import urllib.parse
import urllib.request

import pika
import pytest
import test_stomp_browser
from conftest import BINARY, DEADLINE_SECONDS, clean_environment, wait_until
from paho.mqtt import publish, subscribe

browser = test_stomp_browser.browser

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;</td>?#%2F"
KEY_CODES = {"Enter": 13, "Escape": 27, "ArrowLeft": 37}
# What the page's own code would otherwise report only to the console.
WATCH = """
window.faults = [];
for (const type of ["error", "unhandledrejection", "securitypolicyviolation"]) {
  addEventListener(type, event => faults.push(`${event.message ?? event.reason ?? type}`));
}
"""


class Dashboard(test_stomp_browser.Page):
    def wait_for(self, condition):
        try:
            wait_until(condition, lambda: self.evaluate(f"Boolean({condition})"))
        except AssertionError as timeout:
            pytest.fail(f"{timeout}, in:\n{self.evaluate('document.body.innerText')}")

    def find(self, selector, text=""):
        """Waits for the last visible match that holds `text`, and returns a script for it."""
        element = (
            f"[...document.querySelectorAll({json.dumps(selector)})].findLast(element =>"
            f" element.checkVisibility() && element.textContent.includes({json.dumps(text)}))"
        )
        self.wait_for(element)
        return element

    def open(self, name, /, **params):
        self.evaluate("document.querySelector('.page')?.remove()")
        self.evaluate(f"location.hash = '#/{name}?{urllib.parse.urlencode(params)}'")
        self.find("h1")

    def press(self, key):
        event = {"key": key, "windowsVirtualKeyCode": KEY_CODES[key]}
        text = "\r" if key == "Enter" else ""
        self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
        self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def activate(self, selector, text):
        """By keyboard, so that whatever a test uses is known to work without a pointer."""
        self.evaluate(f"{self.find(selector, text)}.focus()")
        self.press("Enter")

    def fill(self, **values):
        for name, value in values.items():
            field = self.find(f"[name={name}]")
            self.evaluate(f"{field}.focus(); {field}.select()")
            self.call("Input.insertText", text=value)

    def confirm(self, outcome, **values):
        self.fill(**values)
        self.activate("dialog button", "")
        self.find("#toasts p", outcome)

    def log_in(self, user="guest", password="guest"):
        self.fill(user=user, password=password)
        self.press("Enter")


@pytest.fixture
def stranger(broker, browser):
    page = Dashboard(browser)
    page.call("Emulation.setFocusEmulationEnabled", enabled=True)
    page.call("Emulation.setDeviceMetricsOverride", **screen(1280))
    page.call("Page.navigate", url=f"http://localhost:{broker.http_port}/")
    page.find("button", "Log in")
    page.evaluate(WATCH)
    yield page
    faults = page.evaluate("faults")
    page.call("Page.close")
    assert faults == []


@pytest.fixture
def page(stranger):
    stranger.log_in()
    stranger.find("h1", "Overview")
    return stranger


@pytest.fixture
def channel(broker):
    with pika.BlockingConnection(pika.URLParameters(broker.amqp_url)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        yield channel


def screen(width):
    return {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}


def send(broker, topic, payload, **options):
    publish.single(topic, payload, qos=1, hostname=broker.host, port=broker.mqtt_port, **options)


def leave_session(broker, client_id, topic_filter):
    address = ["-h", broker.host, "-p", str(broker.mqtt_port)]
    lasting = ["-c", "-i", client_id, "-q", "1", "-t", topic_filter, "-E"]
    subprocess.run(["mosquitto_sub", *address, *lasting], check=True)


def depth(channel, queue):
    return channel.queue_declare(queue, passive=True).method.message_count


def test_a_login_is_refused_accepted_and_ended(broker, stranger):
    stranger.log_in(password="wrong")
    stranger.wait_for(f"{stranger.find('.problem')}.textContent")
    stranger.log_in()
    stranger.find("h1", "Overview")

    broker.restart()
    stranger.find(".login", "Your login has ended")
    stranger.log_in()
    stranger.activate("[aria-label='Log out']", "")
    stranger.find("button", "Log in")
    assert stranger.evaluate("sessionStorage.length") == 0


def test_a_live_message_arrives_and_its_numbers_are_plotted(broker, page):
    page.activate("nav a", "Topics")
    page.find(".empty", "Waiting for a message")
    send(broker, "plant/7/boiler", '{"water": {"celsius": 71.5}}')
    page.activate("[role=treeitem]", "71.5")
    page.find(".plot select", "water.celsius")
    page.find(".legend", "71.5")

    send(broker, "plant/7/boiler", '{"water": {"celsius": 73.25}}')
    page.find(".message pre", "73.25")
    page.find(".legend", "73.25")
    page.evaluate(f"{page.find('.plot svg')}.focus()")
    page.press("ArrowLeft")
    page.find(".legend", "71.5")

    page.evaluate(f"{page.find('[role=treeitem]', 'boiler')}.focus()")
    page.press("ArrowLeft")
    page.press("ArrowLeft")
    page.find("[aria-expanded=false]:focus", "7")


def test_a_dead_letter_is_peeked_at_and_retried(page, channel):
    to_dead = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
    channel.queue_declare("dead", durable=True)
    channel.queue_declare("jobs", durable=True, arguments=to_dead)
    channel.basic_publish("", "dead", "never died")
    channel.basic_publish("", "jobs", "resize photo 7")
    channel.basic_reject(channel.basic_get("jobs")[0].delivery_tag, requeue=False)
    wait_until("the dead letter", lambda: depth(channel, "dead") == 2)

    page.activate("nav a", "Queues")
    page.activate("td a", "dead")
    page.find(".banner", "no consumer is connected")
    page.activate("button", "Peek")
    page.find(".message", "rejected in jobs")
    page.activate("button", "Retry dead letters")
    page.confirm("Moved 1 message, and left 1 other")
    assert channel.basic_get("jobs", auto_ack=True)[2] == b"resize photo 7"

    page.activate("button", "Purge")
    page.press("Escape")
    page.wait_for("!document.querySelector('dialog')")
    assert depth(channel, "dead") == 1
    page.activate("button", "Purge")
    page.confirm("Purged")
    assert depth(channel, "dead") == 0


def test_what_clients_supply_stays_text_and_fits_a_phone(broker, page, channel):
    topic = MARKUP.replace("#", "").replace("/", "") + "w" * 80
    channel.queue_declare(MARKUP, durable=True)
    channel.queue_bind(MARKUP, "amq.direct", MARKUP)
    headers = pika.BasicProperties(headers={MARKUP: MARKUP, "x-death": [7]})
    channel.basic_publish("", MARKUP, MARKUP, headers)
    leave_session(broker, MARKUP, topic)
    send(broker, topic, json.dumps({topic: 1}), retain=True)
    page.call("Emulation.setDeviceMetricsOverride", **screen(360))

    def shows(selector, text):
        page.find(selector, text)
        assert page.evaluate("document.querySelectorAll('main img').length") == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    shows("td", MARKUP)
    page.activate("td a[href$='kind=queue']", MARKUP)
    shows("h1", MARKUP)
    page.activate("button", "Peek")
    shows(".message pre", MARKUP)
    page.activate("summary", "Properties")
    shows(".message dt", MARKUP)
    for name, shown in [("routing", "bindings"), ("clients", "disconnections")]:
        page.open(name, list=shown)
        shows("td", MARKUP)
    page.open("clients", list="sessions")
    page.activate("td a", MARKUP)
    shows("td code", topic)
    page.open("topics")
    page.activate("[role=treeitem]", topic)
    shows(".plot", topic)


def test_the_browser_itself_refuses_markup_and_inline_scripts(page):
    attempt = "try { document.body.innerHTML = '<b>' } catch (error) { error.name }"
    assert page.evaluate(attempt) == "TypeError"
    page.evaluate("document.body.setAttribute('style', 'color: red')")
    page.wait_for("faults.length === 2 && faults.splice(0)")


def test_a_queue_named_like_a_path_never_stands_for_another(page, channel):
    for name in [".", "contents"]:
        channel.queue_declare(name, durable=True)
    page.activate("nav a", "Queues")
    page.activate("td a", ".")
    page.find(".banner", "cannot address")
    assert page.evaluate("document.querySelectorAll('main button').length") == 0


def test_a_long_list_is_paged_filtered_and_sorted(page, channel):
    for number in range(120):
        channel.queue_declare(f"queue-{number:03}")
    channel.basic_publish("", "queue-077", "")
    page.open("queues")
    page.find("header", "1–50 of 120")
    assert page.evaluate("document.querySelectorAll('tbody tr').length") == 50
    page.activate("button", "Next")
    page.find("tbody tr:first-child", "queue-050")
    page.activate("th button", "Ready")
    page.find("tbody tr:first-child", "queue-077")
    page.fill(search="queue-11")
    page.find("header", "1–10 of 10")

    # A refresh that reorders the rows leaves the focus where it was.
    page.evaluate(f"{page.find('td a', 'queue-115')}.focus()")
    channel.basic_publish("", "queue-115", "")
    page.find("tbody tr:first-child a:focus", "queue-115")


def test_a_message_is_traced_and_published(broker, page):
    leave_session(broker, "display", "plant/+/temp")
    page.open("routing", topic="plant/7/temp")
    page.find("td", "display")
    page.fill(topic="plant/7/rpm")
    page.press("Enter")
    page.find(".empty", "It would go nowhere")

    page.open("publish")
    page.fill(topic="plant/7/temp", payload="21.5 °C")
    page.evaluate(f"{page.find('[name=retain]')}.click()")
    page.activate("form button", "Publish")
    page.find(".banner", "and routed")
    message = subscribe.simple("plant/#", hostname=broker.host, port=broker.mqtt_port)
    assert (message.payload.decode(), message.retain) == ("21.5 °C", True)

    page.open("topics", topic="plant/7/temp")
    page.activate("button", "Delete retained")
    page.confirm("Deleted the retained message")
    page.wait_for("!document.querySelector('.tree .badge')")


def test_a_new_user_gets_exactly_the_rights_it_is_given(broker, page):
    page.open("users")
    page.activate("button", "Add user")
    page.confirm("Added the user", name="zoë", password="pässword", tags="management")
    page.activate("button", "Set permissions")
    page.confirm("Set the permissions", configure="^own$")
    page.activate("button", "Set topic rules")
    page.confirm("Set the topic rules", publish="plant/#\n\nlab/#")
    page.find(".grant code", "lab/#")
    page.activate("button", "Set tags")
    page.confirm("Set the tags", tags="management, crew")

    login = pika.PlainCredentials("zoë", "pässword")
    address = pika.ConnectionParameters(broker.host, broker.amqp_port, credentials=login)
    with pika.BlockingConnection(address) as connection:
        connection.channel().queue_declare("own")
        with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
            connection.channel().queue_declare("other")

    page.activate("[aria-label='Log out']", "")
    page.evaluate("location.hash = ''")
    page.log_in("zoë", "pässword")
    page.find(".stat", "Queues")
    page.find(".card", "No backlog")
    assert "Users" not in page.evaluate("document.querySelector('nav').innerText")
    assert page.evaluate("document.querySelectorAll('.banner').length") == 0


@pytest.mark.parametrize(
    ("name", "result"), [("overview", "jobs"), ("topics", "21.5"), ("queues", "jobs")]
)
def test_the_commands_on_an_empty_page_fill_it(page, name, result):
    page.open(name)
    page.find(".examples pre")
    commands = page.evaluate("[...document.querySelectorAll('pre')].map(pre => pre.textContent)")
    for command in commands:
        words = [BINARY, *shlex.split(command)[1:], *(["--wait=1"] if " sub " in command else [])]
        subprocess.run(words, check=True, env=clean_environment(), timeout=DEADLINE_SECONDS)
    page.find("[role=treeitem], td", result)
    page.wait_for("!document.querySelector('.examples')?.checkVisibility()")


def test_a_client_is_shown_disconnected_and_explained(broker, page):
    page.open("clients")
    command = page.evaluate(f"{page.find('.examples pre', 'mqtt://')}.textContent")
    with subprocess.Popen([BINARY, *shlex.split(command)[1:]], env=clean_environment()) as client:
        try:
            page.activate("td a", "")
            page.find("td code", "plant/#")
            page.find("dd a[href^='#/session']")
            page.activate("button", "Disconnect")
            page.confirm("Closed the connection")
        finally:
            client.kill()
    page.activate(".tabs a", "Disconnections")
    page.find("td", "an operator closed it")

    send(broker, "a", "", client_id="polite")
    page.find("tr", "politeit said goodbye")


def test_a_queue_is_added_filled_by_a_move_and_deleted(page, channel):
    channel.queue_declare("old", durable=True)
    for body in "abc":
        channel.basic_publish("", "old", body)
    page.open("queues")
    page.activate("button", "Add queue")
    page.fill(name="new", dead="missing")
    page.press("Enter")
    page.find(".problem", "There is no queue “missing”")
    page.confirm("The queue is ready", dead="old")
    page.find("dd", "old")

    page.open("queue", name="old")
    page.activate("button", "Move")
    page.confirm("Moved 2 messages", destination="new", count="2")
    assert (depth(channel, "old"), depth(channel, "new")) == (1, 2)
    page.activate("button", "Delete")
    page.confirm("Deleted the queue")
    page.find("header", "1–1 of 1")


def test_a_stream_is_added_and_shows_its_latest_messages(page, channel):
    page.open("queues")
    page.activate("button", "Add stream")
    page.confirm("The stream is ready", name="history", age="7D")
    page.find("dd", "7D")
    for number in range(12):
        channel.basic_publish("", "history", f"reading {number}")
    page.find(".stat", "Next offset12")
    page.activate("button", "Peek")
    page.find(".message:first-child", "reading 11")
    page.find(".message:last-child", "offset 2")
    assert "Purge" not in page.evaluate("document.querySelector('.heading').innerText")
    assert page.evaluate("document.querySelectorAll('.banner').length") == 0
    page.open("queues")
    page.find("td .badge", "stream")


def test_a_statement_is_corrected_tried_started_replaced_and_deleted(broker, page):
    sql = (
        'INSERT INTO "counts"\nSELECT \'🌡\' AS sign, topic, {}(*) AS n\nFROM "in/#" GROUP BY topic'
    )
    page.activate("nav a", "Pipelines")
    page.activate("a", "Add pipeline")
    page.activate("button", "Try")
    page.find(".message", "alerts/attic")

    page.fill(name="tally", sql=sql.format("cuont"))
    page.activate("button", "Start pipeline")
    page.find(".fault", "line 2")
    assert page.evaluate("getSelection().toString()") == "cuont"
    page.call("Input.insertText", text="count")
    page.fill(samples="in/a {}\n\nin/a {}")
    page.activate("button", "Try")
    page.find(".message", '"n":2')
    assert page.evaluate("document.querySelector('.fault').textContent") == ""
    page.activate("button", "Start pipeline")
    page.find("h1", "tally")
    send(broker, "in/b", "{}")
    page.find("td", "in/b")

    page.fill(sql='INSERT INTO "copies" SELECT temp FROM "in/#"')
    page.activate("button", "Replace")
    page.find(".node", "copies")
    send(broker, "in/b", "not JSON")
    page.find(".banner", "The last error")

    page.open("new-pipeline")
    page.fill(name="tally")
    page.press("Enter")
    page.find(".problem", "already")
    page.open("pipeline", name="tally")
    page.activate("button", "Delete")
    page.confirm("Deleted the pipeline")
    page.find(".empty", "No pipelines yet")


def test_chained_pipelines_are_drawn_in_order_with_live_rates(broker, page):
    for name, sql in [
        ("first", 'INSERT INTO "hot/{room}" SELECT level(2) AS room FROM "sensors/+"'),
        ("second", 'INSERT INTO "<img src=x>" SELECT room FROM "hot/#"'),
    ]:
        page.open("new-pipeline")
        page.fill(name=name, sql=sql)
        page.activate("button", "Start pipeline")
        page.find("h1", name)
    page.open("pipelines")
    page.find(".flow .match")

    def is_flowing():
        send(broker, "sensors/attic", "{}")
        return page.evaluate("document.querySelectorAll('.flow .busy').length") == 4

    wait_until("a rate on each arrow", is_flowing)
    for width, side in [(1280, "left"), (360, "top")]:
        page.call("Emulation.setDeviceMetricsOverride", **screen(width))
        places = f"[...document.querySelectorAll('.node')].map(it => parseInt(it.style.{side}))"
        page.wait_for(f"new Set({places}).size === 6")
        names = page.evaluate("[...document.querySelectorAll('.node')].map(it => it.title)")
        order = [name for _, name in sorted(zip(page.evaluate(places), names, strict=True))]
        assert order == ["sensors/+", "first", "hot/+", "hot/#", "second", "<img src=x>"]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.find(".node", "<img src=x>")
    page.activate(".node", "second")
    page.find("h1", "second")


def test_files_are_revalidated_and_only_the_dashboards_own_are_served(broker):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def fetch(name, **headers):
        address = f"http://localhost:{broker.http_port}/dashboard/{name}"
        try:
            return opener.open(urllib.request.Request(address, headers=headers))
        except urllib.error.HTTPError as answer:
            return answer

    tag = fetch("main.js").headers["etag"]
    assert fetch("main.js", **{"If-None-Match": tag}).status == 304
    assert fetch("lib/api.js", **{"If-None-Match": tag}).status == 200
    assert [fetch(name).status for name in ["biome.json", "../Cargo.toml"]] == [404, 404]
