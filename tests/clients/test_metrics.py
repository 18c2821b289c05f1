"""Prometheus's own checker reads the metrics."""

import subprocess
import urllib.request

import pika


def test_promtool_finds_nothing_wrong(broker):
    channel = pika.BlockingConnection(pika.URLParameters(broker.amqp_url)).channel()
    channel.queue_declare('a "name"} with \\ and\n é', durable=True)

    # This opener logs in only when it is challenged, and uses no proxy.
    url = f"http://{broker.host}:{broker.http_port}/metrics"
    passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    passwords.add_password(None, url, "guest", "guest")
    login = urllib.request.HTTPBasicAuthHandler(passwords)
    page = urllib.request.build_opener(urllib.request.ProxyHandler({}), login).open(url).read()
    assert r'queue="a \"name\"} with \\ and\n é"} 0' in page.decode()

    command = ["promtool", "check", "metrics"]
    checked = subprocess.run(command, input=page, capture_output=True, check=False)
    assert (checked.returncode, checked.stderr) == (0, b"")
