# A broker, a sensor that publishes over MQTT, and a script that reads it over STOMP:
#
#   TROIKA_PASSWORD=choose-one docker compose -f examples/deployment/compose.yaml up
#
# The dashboard is then at http://localhost:15672, for the user `admin`.

name: troika

x-client: &client
  build:
    dockerfile_inline: |
      FROM docker.io/library/python:3.13-slim
      RUN pip install --no-cache-dir paho-mqtt==2.2.0 stomp.py==9.0.0
      USER nobody
  volumes:
    - ..:/examples:ro
  environment:
    TROIKA_USER: admin
    TROIKA_PASSWORD: &password ${TROIKA_PASSWORD:?choose a password for the user admin}
  depends_on:
    broker:
      condition: service_healthy
  stop_signal: SIGINT
  restart: on-failure

services:
  broker:
    build: ../..
    environment:
      TROIKA_DEFAULT_USER: admin
      TROIKA_DEFAULT_PASS: *password
    ports:
      - "1883:1883"
      - "5672:5672"
      - "61613:61613"
      - "15672:15672"
    volumes:
      - data:/data
    read_only: true
    cap_drop: [ALL]
    mem_limit: 256m
    restart: unless-stopped

  sensor:
    <<: *client
    command: [python, /examples/sensor.py, --host, broker]

  reader:
    <<: *client
    command: [python, /examples/stomp/sensors.py, --host, broker]

volumes:
  data:
