"""The benchmark's jobs in Bytewax: python dataflows.py JOB FORM PORT [MQTT_PORT EVENTS]

It reads lines of JSON from one socket and writes them to it, with no broker and no recovery
store. With an MQTT port, it takes so many events from that broker and gives it the rows, at QoS 1.
It then speaks the packets itself, since a client library would be most of its time.

The form `operators` is what Bytewax's guide teaches. The form `batched` is the fastest that we
found: it parses a whole read at once, and keeps its windows in plain dictionaries.
"""

import gc
import itertools
import socket
import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

import bytewax.operators as op
import orjson
from bytewax.dataflow import Dataflow, Stream
from bytewax.inputs import DynamicSource, StatelessSourcePartition
from bytewax.operators.windowing import EventClock, TumblingWindower, fold_window
from bytewax.outputs import DynamicSink, StatelessSinkPartition
from bytewax.run import cli_main

Row = dict[str, Any]

JOB, FORM, PORT, *MQTT = sys.argv[1:]
# Large batches spread the cost of waking each key's logic, and small ones stay in the cache.
READ_BYTES = 16 << 20 if JOB == "window" else 64 << 10
EVENT_BYTES = 48
IN_FLIGHT = 16 << 10
WINDOW_MS = 1000
DISORDER_MS = 1000
EPOCH = datetime.fromtimestamp(0, UTC)


class Reader(StatelessSourcePartition):
    rest = b""

    def next_batch(self) -> list[Any]:
        received = connection.recv(READ_BYTES, socket.MSG_WAITALL)
        if not received:
            raise StopIteration
        lines, _, self.rest = (self.rest + received).rpartition(b"\n")
        return [lines] if FORM == "batched" else lines.splitlines()


class Writer(StatelessSinkPartition):
    def write_batch(self, rows: list[Row]) -> None:
        connection.sendall(b"".join([orjson.dumps(row) + b"\n" for row in rows]))


def packet(kind: int, body: bytes) -> bytes:
    """Each of these is under 128 bytes, and so is each event."""
    return bytes([kind, len(body)]) + body


def connect(client_id: bytes) -> socket.socket:
    client = socket.create_connection(("127.0.0.1", int(MQTT[0])))
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.sendall(packet(0x10, b"\0\4MQTT\4\0\0\0" + len(client_id).to_bytes(2) + client_id))
    client.recv(4, socket.MSG_WAITALL)
    return client


class MqttReader(StatelessSourcePartition):
    rest = b""

    def __init__(self) -> None:
        self.client, self.left = connect(b"reader"), int(MQTT[1])
        self.client.sendall(packet(0x82, b"\0\1\0\6events\1"))
        self.client.recv(5, socket.MSG_WAITALL)

    def next_batch(self) -> list[Any]:
        lines: list[bytes] = []
        while len(lines) < min(self.left, READ_BYTES // EVENT_BYTES):
            received = self.rest + self.client.recv(1 << 20)
            start, size, acks = 0, len(received), []
            while start + 1 < size and (end := start + 2 + received[start + 1]) <= size:
                acks.append(received[start + 10 : start + 12])
                lines.append(received[start + 12 : end])
                start = end
            self.rest = received[start:]
            self.client.sendall(b"\x40\2".join([b"", *acks]))
        if not self.left:
            raise StopIteration
        lines = lines[: self.left]
        self.left -= len(lines)
        return [b"\n".join(lines)] if FORM == "batched" else lines


class MqttWriter(StatelessSinkPartition):
    unacknowledged = 0

    def __init__(self) -> None:
        self.client = connect(b"writer")
        self.ids = itertools.cycle([number.to_bytes(2) for number in range(1, 1 << 16)])

    def write_batch(self, rows: list[Row]) -> None:
        for start in range(0, len(rows), IN_FLIGHT):
            bodies = [orjson.dumps(row) for row in rows[start : start + IN_FLIGHT]]
            self.await_acks(IN_FLIGHT)
            publishes = [packet(0x32, b"\0\4rows" + next(self.ids) + body) for body in bodies]
            self.client.sendall(b"".join(publishes))
            self.unacknowledged += len(bodies)

    def await_acks(self, left: int) -> None:
        if self.unacknowledged > left:
            self.client.recv(4 * (self.unacknowledged - left), socket.MSG_WAITALL)
            self.unacknowledged = left

    def close(self) -> None:
        self.await_acks(0)


class Source(DynamicSource):
    def build(self, *_: object) -> StatelessSourcePartition:
        return reader


class Sink(DynamicSink):
    def build(self, *_: object) -> StatelessSinkPartition:
        return writer


def parse_all(lines: bytes) -> list[Row]:
    return orjson.loads(b"[" + lines.replace(b"\n", b",") + b"]")


def filter_operators(lines: Stream) -> Stream:
    return op.filter("high", op.map("parse", lines, orjson.loads), lambda it: it["value"] >= 90)


def filter_batched(chunks: Stream) -> Stream:
    return op.flat_map("high", chunks, lambda it: [e for e in parse_all(it) if e["value"] >= 90])


def window_operators(lines: Stream) -> Stream:
    def add(figures: tuple[int, int], event: Row) -> tuple[int, int]:
        return figures[0] + 1, figures[1] + event["value"]

    def to_row(result: tuple[str, tuple[int, tuple[int, int]]]) -> Row:
        sensor, (window, (n, total)) = result
        return {"sensor": sensor, "window_start": window * WINDOW_MS, "n": n, "total": total}

    clock = EventClock(
        lambda event: datetime.fromtimestamp(event["ts"] / 1000, UTC),
        timedelta(milliseconds=DISORDER_MS),
        # With the system's clock stopped, a slow run makes no event late, and sets no timers.
        now_getter=lambda: EPOCH,
        to_system_utc=lambda _: None,
    )
    windower = TumblingWindower(timedelta(milliseconds=WINDOW_MS), EPOCH)
    keyed = op.key_on("key", op.map("parse", lines, orjson.loads), lambda it: it["sensor"])
    # Tumbling windows never merge.
    folded = fold_window("sum", keyed, clock, windower, lambda: (0, 0), add, max, ordered=False)
    return op.map("row", folded.down, to_row)


class Windows(op.StatefulBatchLogic):
    """One sensor's."""

    def __init__(self, open_windows: dict[int, list[int]] | None) -> None:
        self.open = open_windows or {}

    def on_batch(self, events: list[Row]) -> tuple[Iterable[Row], bool]:
        windows = self.open
        for event in events:
            start = event["ts"] // WINDOW_MS * WINDOW_MS
            if figures := windows.get(start):
                figures[0] += 1
                figures[1] += event["value"]
            else:
                windows[start] = [1, event["value"]]
        self.sensor = events[0]["sensor"]
        last_due = events[-1]["ts"] - DISORDER_MS - WINDOW_MS
        return [self.close(start) for start in list(windows) if start <= last_due], self.RETAIN

    def on_eof(self) -> tuple[Iterable[Row], bool]:
        return [self.close(start) for start in list(self.open)], self.DISCARD

    def close(self, start: int) -> Row:
        n, total = self.open.pop(start)
        return {"sensor": self.sensor, "window_start": start, "n": n, "total": total}

    def snapshot(self) -> dict[int, list[int]]:
        return {start: list(figures) for start, figures in self.open.items()}


def window_batched(chunks: Stream) -> Stream:
    keyed = op.flat_map("key", chunks, lambda it: [(e["sensor"], e) for e in parse_all(it)])
    return op.key_rm("row", op.stateful_batch("sum", keyed, Windows))


BUILDERS = {
    ("filter", "operators"): filter_operators,
    ("filter", "batched"): filter_batched,
    ("window", "operators"): window_operators,
    ("window", "batched"): window_batched,
}

# Nothing here makes a cycle, and large batches would be searched for one again and again.
gc.disable()
reader, writer = (MqttReader(), MqttWriter()) if MQTT else (Reader(), Writer())
flow = Dataflow(JOB)
op.output("out", BUILDERS[JOB, FORM](op.input("in", flow, Source())), Sink())
with socket.create_connection(("127.0.0.1", int(PORT))) as connection:
    cli_main(flow)
