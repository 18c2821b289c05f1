// Usage: node mqtt_js.cjs URL PROTOCOL_LEVEL
const assert = require("node:assert/strict");
const { randomBytes } = require("node:crypto");
const { on } = require("node:events");
const mqtt = require("mqtt");

const [url, level] = [process.argv[2], Number(process.argv[3])];

function connect(clientId, options) {
  const protocolId = level === 3 ? "MQIsdp" : "MQTT";
  const common = { clientId, protocolId, protocolVersion: level, reconnectPeriod: 0 };
  const client = mqtt.connect(url, { ...common, ...options });
  const messages = on(client, "message");
  client.receive = async () => (await messages.next()).value[2];
  return new Promise((resolve, reject) => {
    client.once("connect", () => resolve(client)).once("error", reject);
  });
}

async function main() {
  const lasting = { clean: false, properties: { sessionExpiryInterval: 60, topicAliasMaximum: 4 } };
  let page = await connect("page", lasting);
  await page.subscribeAsync("sensors/#", { qos: 2 });
  const will = { topic: "sensors/status", payload: "gone", qos: 1 };
  const sensor = await connect("sensor", { will, autoAssignTopicAlias: true });

  const properties = { userProperties: { unit: "celsius" } };
  for (const qos of [0, 1, 2]) {
    for (const payload of [0, 200, 1 << 20].map((size) => randomBytes(size))) {
      await sensor.publishAsync("sensors/a", payload, { qos, properties: { ...properties } });
      const packet = await page.receive();
      assert.ok(packet.qos === qos && packet.payload.equals(payload));
      assert.equal(packet.properties?.userProperties.unit, level === 5 ? "celsius" : undefined);
    }
  }

  // A round trip, so that the last PUBCOMP has left.
  await page.unsubscribeAsync("none");
  await page.endAsync();
  await sensor.publishAsync("sensors/b", "while away", { qos: 1 });
  await sensor.endAsync(true);
  page = await connect("page", lasting);
  for (const expected of ["sensors/b while away", "sensors/status gone"]) {
    const { topic, payload } = await page.receive();
    assert.equal(`${topic} ${payload}`, expected);
  }
  await page.endAsync();
  console.log("done");
}

main();
