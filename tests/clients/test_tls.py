"""Stock clients over TLS, with the certificates that the commands in docs/tls.md make."""

import ssl
import subprocess

import pika
import pytest
import stomp
from conftest import DEADLINE_SECONDS, ROOT, Broker

USER, PASSWORD = "sensor-7", "its password"


@pytest.fixture
def broker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs" / "tls.md").read_text()
    subprocess.run(["sh", "-ec", manual.split("```sh\n")[1].split("```")[0]], check=True)
    broker = Broker(tmp_path)
    broker.ports |= {"mqtts": 0, "amqps": 0, "stomps": 0}
    broker.environment = {
        "TROIKA_DEFAULT_USER": USER,
        "TROIKA_DEFAULT_PASS": PASSWORD,
        "TROIKA_TLS_CERT_FILE": "broker.pem",
        "TROIKA_TLS_KEY_FILE": "broker.key",
        "TROIKA_TLS_CLIENT_CA_FILE": "ca.pem",
    }
    try:
        broker.start()
        yield broker
    finally:
        broker.kill()
        print(broker.log())


def mosquitto_pub(broker, *arguments):
    address = ["-h", "localhost", "-p", str(broker.ports["mqtts"]), "--cafile", "ca.pem"]
    command = ["mosquitto_pub", *address, "-q", "1", "-t", "$queue/q", "-m", "mqtt", *arguments]
    return subprocess.run(command, check=False, timeout=DEADLINE_SECONDS).returncode


def test_three_protocols_log_in_with_a_certificate_alone(broker):
    assert mosquitto_pub(broker) != 0
    assert mosquitto_pub(broker, "--cert", "sensor-7.pem", "--key", "sensor-7.key") == 0

    address = [("localhost", broker.ports["stomps"])]
    script = stomp.Connection(address)
    script.set_ssl(address, "sensor-7.key", "sensor-7.pem", "ca.pem")
    script.connect(wait=True)
    script.send("/queue/q", "stomp")

    context = ssl.create_default_context(cafile="ca.pem")
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.load_cert_chain("sensor-7.pem", "sensor-7.key")
    parameters = pika.ConnectionParameters(
        "localhost",
        broker.ports["amqps"],
        credentials=pika.credentials.ExternalCredentials(),
        ssl_options=pika.SSLOptions(context, "localhost"),
    )
    with pika.BlockingConnection(parameters) as worker:
        deliveries = worker.channel().consume("q", inactivity_timeout=DEADLINE_SECONDS)
        assert [next(deliveries)[2] for _ in range(2)] == [b"mqtt", b"stomp"]
    script.disconnect()


@pytest.mark.parametrize(
    ("algorithm", "form"),
    [
        ("RSA", []),
        ("RSA", ["-traditional"]),
        ("EC -pkeyopt ec_paramgen_curve:P-384", ["-traditional"]),
        ("ED25519", []),
    ],
)
def test_each_kind_of_key_that_openssl_writes_is_served(broker, algorithm, form):
    key = subprocess.check_output(["openssl", "genpkey", "-algorithm", *algorithm.split()])
    subprocess.run(["openssl", "pkey", *form, "-out", "broker.key"], input=key, check=True)
    sign = "openssl req -x509 -key broker.key -out broker.pem -CA ca.pem -CAkey ca.key"
    subprocess.run([*sign.split(), "-subj", "/CN=localhost"], check=True)
    broker.restart()
    assert mosquitto_pub(broker, "-u", USER, "-P", PASSWORD) == 0
