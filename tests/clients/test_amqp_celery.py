"""A real Celery worker, on classic and on quorum queues. The worker imports this file too."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from celery import Celery
from conftest import DEADLINE_SECONDS, wait_until
from kombu import Exchange, Queue

DONE = "done.txt"


def application(url, queue_type):
    app = Celery("shop", broker=url, backend="rpc://")
    arguments = {"x-max-priority": 9} if queue_type == "classic" else {"x-queue-type": "quorum"}
    app.conf.update(
        task_queues=[
            Queue("celery", Exchange("tasks", "topic"), "celery", queue_arguments=arguments)
        ],
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        broker_transport_options={"confirm_publish": True},
    )

    @app.task(name="note", shared=False)
    def note(text):
        time.sleep(0.01)
        with open(DONE, "a") as done:
            print(text, file=done)
        return time.time()

    @app.task(name="stubborn", shared=False, bind=True)
    def stubborn(task):
        if task.request.retries < 2:
            raise task.retry(countdown=1)
        return note(f"retried-{task.request.retries}")

    return app


@pytest.fixture(params=["classic", "quorum"])
def queue_type(request):
    return request.param


@pytest.fixture
def app(broker, queue_type):
    with application(broker.amqp_url, queue_type) as app:
        yield app


@contextmanager
def worker(broker, queue_type):
    """Yields a function that lists what the worker has noted."""
    done = broker.directory / DONE
    done.touch()
    command = [sys.executable, __file__, broker.amqp_url, queue_type]
    with subprocess.Popen(command, cwd=broker.directory, start_new_session=True) as process:
        try:
            yield lambda: done.read_text().split()
        finally:
            os.killpg(process.pid, 9)


def test_priorities_results_retries_countdowns_and_ping(broker, queue_type, app):
    for text, priority in [("low", 0), ("high", 9), ("lower", 0), ("higher", 9)]:
        app.send_task("note", [text], priority=priority)
    with worker(broker, queue_type) as noted:
        wait_until("the backlog", lambda: len(noted()) == 4)
        assert noted() == ["high", "higher", "low", "lower"]
        assert list(app.control.inspect(timeout=DEADLINE_SECONDS, limit=1).ping().values()) == [
            {"ok": "pong"}
        ]

        # More than the worker's prefetch: they must not starve the tasks behind them.
        for _ in range(5):
            app.send_task("note", ["tomorrow"], countdown=86_400)
        sent = time.time()
        later, retried = app.send_task("note", ["later"], countdown=2), app.send_task("stubborn")
        # On quorum queues Celery counts in whole seconds, rounded down.
        assert later.get(DEADLINE_SECONDS) >= sent + 1
        retried.get(DEADLINE_SECONDS)
        assert sorted(noted()[4:]) == ["later", "retried-2"]


def test_every_task_finishes_across_a_crash(broker, queue_type, app):
    with worker(broker, queue_type) as noted:
        app.send_task("note", ["ready"]).get(DEADLINE_SECONDS)
        app.send_task("note", ["later"], countdown=4)
        app.send_task("stubborn")
        numbers = [str(number) for number in range(200)]
        for number in numbers:
            app.send_task(
                "note", [number], priority=int(number) % 10, countdown=int(number) % 3 or None
            )
        wait_until("the first tasks", lambda: len(noted()) > 20)
        broker.kill()
        expected = {"ready", "later", "retried-2", *numbers}
        assert set(noted()) < expected
        broker.start()
        wait_until("every task", lambda: set(noted()) == expected)


if __name__ == "__main__":
    application(*sys.argv[1:]).worker_main(["worker", "--concurrency=1", "--without-mingle"])
