"""Starts the real broker for tests that drive it with other languages' clients."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "troika"
LISTENERS = ("mqtt", "amqp", "stomp", "http")
# Only a failing test waits this long, so it leaves room for a loaded machine.
DEADLINE_SECONDS = 30


def clean_environment() -> dict[str, str]:
    """This process's variables, without any that would configure a broker."""
    return {name: value for name, value in os.environ.items() if not name.startswith("TROIKA_")}


def wait_until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)


class Broker:
    """A broker with default settings, on free ports that it keeps across restarts."""

    host = "127.0.0.1"

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.ports = dict.fromkeys(LISTENERS, 0)
        self.environment: dict[str, str] = {}
        self._log = directory / "troika.log"
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def mqtt_port(self) -> int:
        return self.ports["mqtt"]

    @property
    def amqp_port(self) -> int:
        return self.ports["amqp"]

    @property
    def stomp_port(self) -> int:
        return self.ports["stomp"]

    @property
    def http_port(self) -> int:
        return self.ports["http"]

    @property
    def amqp_url(self) -> str:
        return f"amqp://guest:guest@{self.host}:{self.amqp_port}/%2F"

    def log(self) -> str:
        """What the broker has printed since it last started."""
        return self._log.read_text(errors="replace")

    def wait_for_log(self, text: str) -> None:
        wait_until(f"{text!r} in the log", lambda: text in self.log())

    def start(self) -> None:
        flags = [f"--{name}=localhost:{port}" for name, port in self.ports.items()]
        with self._log.open("wb") as log:
            process = self._process = subprocess.Popen(
                [BINARY, "serve", *flags],
                cwd=self.directory,
                env=clean_environment() | self.environment,
                stdout=log,
                stderr=log,
            )
        wait_until("start-up", lambda: " is ready" in self.log() or process.poll() is not None)
        assert process.poll() is None, self.log()
        printed = re.findall(r"^(\w+) listens on [\d.]+:(\d+)", self.log(), re.MULTILINE)
        self.ports = {name: int(port) for name, port in printed}

    def kill(self) -> None:
        """`kill -9`."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def terminate(self) -> int:
        """Sends SIGTERM, and returns the exit status."""
        assert self._process
        self._process.terminate()
        return self._process.wait(DEADLINE_SECONDS)

    def restart(self) -> None:
        """Kills it if it still runs, and starts it on the same directory and ports."""
        self.kill()
        self.start()


@pytest.fixture
def broker(tmp_path: Path) -> Iterator[Broker]:
    broker = Broker(tmp_path)
    try:
        broker.start()
        yield broker
    finally:
        broker.kill()
        print(broker.log())
