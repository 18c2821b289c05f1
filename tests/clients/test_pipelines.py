"""The examples of pipelines, and results under `kill -9` beside those of SQLite."""

import base64
import collections
import json
import random
import sqlite3
import subprocess
import sys
import time
import urllib.request

import pika
import pytest
from conftest import DEADLINE_SECONDS, ROOT, clean_environment, wait_until

EVENTS = 6_000
KILLS = 4
# No event is further out of order than this, so none is late.
DISORDER_MS = 4_000
PATIENT = "WITH (watermark = INTERVAL '5' SECOND, idle = INTERVAL '1' HOUR)"
FIGURES = "count(*) AS n, sum(v) AS total, avg(v) AS mean, min(v) AS least, max(v) AS most"
WINDOWED = f"SELECT k, window_start, window_end, {FIGURES} FROM {{source}} GROUP BY k"

# Each statement, and the same for SQLite, with its columns in the same order.
QUERIES = {
    "filter": (
        "SELECT id, k, v * 2 AS twice FROM {source} WHERE v > 50 AND k <> 'k3'",
        "SELECT id, k, v * 2 FROM events WHERE v > 50 AND k <> 'k3'",
    ),
    "running": (
        f"SELECT k, {FIGURES} FROM {{source}} WHERE v IS NOT NULL GROUP BY k",
        """SELECT k, count(*) OVER w, sum(v) OVER w, avg(v) OVER w, min(v) OVER w, max(v) OVER w
           FROM events WHERE v IS NOT NULL WINDOW w AS (PARTITION BY k ORDER BY id)""",
    ),
    "tumble": (
        f"{WINDOWED}, TUMBLE(ts, INTERVAL '10' SECOND) {PATIENT}",
        f"""SELECT k, ts / 10000 * 10000 AS start, ts / 10000 * 10000 + 10000, {FIGURES}
            FROM events GROUP BY k, start""",
    ),
    "hop": (
        f"{WINDOWED}, HOP(ts, INTERVAL '5' SECOND, INTERVAL '15' SECOND) HAVING n > 1 {PATIENT}",
        f"""WITH back(step) AS (VALUES (0), (1), (2))
            SELECT k, (ts / 5000 - step) * 5000 AS start, (ts / 5000 - step + 3) * 5000, {FIGURES}
            FROM events, back GROUP BY k, start HAVING n > 1""",
    ),
    "session": (
        f"{WINDOWED}, SESSION(ts, INTERVAL '2' SECOND) {PATIENT}",
        f"""WITH gaps AS (
              SELECT *, coalesce(ts - lag(ts) OVER (PARTITION BY k ORDER BY ts) >= 2000, 1) AS opens
              FROM events),
            sessions AS (SELECT *, sum(opens) OVER (PARTITION BY k ORDER BY ts) AS s FROM gaps)
            SELECT k, min(ts), max(ts) + 2000, {FIGURES} FROM sessions GROUP BY k, s""",
    ),
}


def call(broker, method, path, body=None):
    url = f"http://{broker.host}:{broker.http_port}/api/{path}"
    request = urllib.request.Request(url, body and json.dumps(body).encode(), method=method)
    request.add_header("Authorization", "Basic " + base64.b64encode(b"guest:guest").decode())
    with urllib.request.urlopen(request, timeout=DEADLINE_SECONDS) as response:
        return json.loads(response.read() or "null")


def example(broker, name, count):
    ports = {f"{listener.upper()}_PORT": str(port) for listener, port in broker.ports.items()}
    printed = subprocess.check_output(
        [sys.executable, "-B", ROOT / "examples" / "pipelines" / f"{name}.py", f"--count={count}"],
        env=clean_environment() | ports | {"AMQP_URL": broker.amqp_url},
        timeout=DEADLINE_SECONDS,
    )
    rows = [json.loads(line) for line in printed.splitlines()]
    assert len(rows) == count
    assert call(broker, "GET", "pipelines") == []
    return rows


def test_the_example_counts_words(broker):
    seen = collections.Counter()
    for row in example(broker, "words", 40):
        seen[row["word"]] += 1
        assert row["n"] == seen[row["word"]]
        assert row["word"].isalpha() and row["word"].islower()
    assert max(seen.values()) > 1


def test_the_example_counts_flows_by_country(broker):
    last = {}
    for row in example(broker, "flows", 18):
        if before := last.get(row["country"]):
            assert row["window_end"] == before["window_end"] + 1000
            assert row["flows"] >= before["flows"]
        last[row["country"]] = row
    assert set(last) == {"FR", "BE", "JP", "BR", "KE", "unknown"}


def test_the_example_picks_log_lines(broker):
    marks = {"login": "Failed password", "traversal": "../../", "server error": " 503 "}
    for row in example(broker, "logs", 10):
        assert marks[row["rule"]] in row["line"]
        assert row["address"].startswith("192.0.2.") and row["address"] in row["line"]


def test_the_example_alerts_a_stomp_script(broker):
    first, second = example(broker, "alerts", 2)
    assert first["room"] == second["room"] == "servers"
    assert 32 <= first["mean"] <= 36
    assert second["window_end"] == first["window_end"] + 1000


def random_events(rng):
    start = int(time.time() - 3600) * 1000
    return [
        {
            "id": number,
            "ts": start + number * 50 - rng.randrange(DISORDER_MS),
            "k": f"k{rng.randrange(20)}",
            "v": rng.choice([None, *range(100)]),
        }
        for number in range(EVENTS)
    ]


def open_channel(broker):
    return pika.BlockingConnection(pika.URLParameters(broker.amqp_url)).channel()


def publish(broker, events):
    """All in one transaction, so that each is there exactly once when this returns."""
    channel = open_channel(broker)
    channel.tx_select()
    for event in events:
        channel.basic_publish("amq.topic", f"events.{event['k']}", json.dumps(event))
    channel.tx_commit()


def drain(broker, queue):
    channel = open_channel(broker)
    count = channel.queue_declare(queue, passive=True).method.message_count
    messages = channel.consume(queue, auto_ack=True)
    return [tuple(json.loads(next(messages)[2]).values()) for _ in range(count)]


def comparable(rows):
    rounded = ([round(x, 6) if isinstance(x, float) else x for x in row] for row in rows)
    return collections.Counter(map(tuple, rounded))


def source_of(kind, name, channel):
    if kind == "topic":
        return '"events/+"'
    arguments = {"x-queue-type": "stream"} if kind == "stream" else {}
    channel.queue_declare(f"{name}-in", durable=True, arguments=arguments)
    channel.queue_bind(f"{name}-in", "amq.topic", "events.*")
    return f'{kind}."{name}-in"'


@pytest.mark.parametrize(("kind", "seed"), [("topic", 1), ("queue", 2), ("stream", 3)])
def test_results_equal_sqlites_through_crashes(broker, kind, seed):
    rng = random.Random(seed)
    events = random_events(rng)
    channel = open_channel(broker)
    for name, (select, _) in QUERIES.items():
        select = select.format(source=source_of(kind, name, channel))
        call(
            broker, "PUT", f"pipelines/%2F/{name}", {"sql": f'INSERT INTO queue."{name}" {select}'}
        )

    interrupted = 0
    share = EVENTS // KILLS
    for first in range(0, EVENTS, share):
        publish(broker, events[first : first + share])
        time.sleep(rng.random() * 0.01)
        broker.restart()
        # The counts start again with the broker, so these were left over.
        wait_until("the pipelines", lambda: is_drained(broker))
        interrupted += any(each["messages_in"] for each in call(broker, "GET", "pipelines"))
    assert interrupted, "no kill came while a pipeline was at work"

    # Its time closes every window but its own, and no filter lets it by.
    publish(broker, [{"ts": events[-1]["ts"] + 60_000, "k": "k3", "v": None}])
    wait_until("the pipelines", lambda: is_drained(broker))

    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE events (id, ts, k, v)")
    database.executemany("INSERT INTO events VALUES (:id, :ts, :k, :v)", events)
    for name, (_, reference) in QUERIES.items():
        expected = database.execute(reference).fetchall()
        assert len(expected) > 500
        assert comparable(drain(broker, name)) == comparable(expected), name


def is_drained(broker):
    pipelines = call(broker, "GET", "pipelines")
    assert [each["last_error"] for each in pipelines] == [None] * len(QUERIES)
    return all(each["status"] == "running" and each["lag"] == 0 for each in pipelines)
