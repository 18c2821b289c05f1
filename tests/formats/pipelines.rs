//! Format 1: streams, their kept offsets, tables, and pipelines with every kind of state.

use serde_json::{Value, json};
use troika_test_support::http::{Api, column};
use troika_test_support::mqtt5::{self, QoS};
use troika_test_support::{Broker, stomp};

const NAME: &str = "1-pipelines";
const AGGREGATES: &str = "count(*) AS n, sum(x) AS sum, min(x) AS min, max(x) AS max, \
    variance(x) AS variance, first(x) AS first, lag(x) AS lag, top(x, 2) AS top, \
    approx_top_k(k, 1) AS usual, approx_count_distinct(x) AS kinds, \
    round(approx_quantile(x, 0.5)) AS median, max(lookup('names', k, 'name')) AS name";
/// Each pipeline's name, and how it groups. Silence closes no window.
const PIPELINES: [(&str, &str); 5] = [
    ("running", "HAVING count(*) = 3"),
    ("rows", ", LAST_ROWS(3) HAVING count(*) = 3"),
    ("tumble", ", TUMBLE(ts, INTERVAL '1' MINUTE) WITH (idle = INTERVAL '300' DAY)"),
    (
        "hop",
        ", HOP(ts, INTERVAL '30' SECOND, INTERVAL '1' MINUTE) WITH (idle = INTERVAL '300' DAY)",
    ),
    ("session", ", SESSION(ts, INTERVAL '1' MINUTE) WITH (idle = INTERVAL '300' DAY)"),
];

async fn append(api: &Api, x: u64, ts: u64) {
    api.send("log", &json!({ "k": "a", "x": x, "ts": ts }).to_string()).await;
}

async fn catch_up(api: &Api) {
    for (name, _) in PIPELINES {
        let path = format!("pipelines/%2F/{name}");
        api.wait_for(&path, |it| it["status"] == "running" && it["lag"] == 0).await;
    }
}

#[tokio::test]
#[ignore = "it made the fixture"]
async fn write() {
    let mut broker = Broker::start();
    let api = Api::guest(&broker);
    api.declare("log", json!({ "x-queue-type": "stream" })).await;
    api.declare("emptied", json!({ "x-queue-type": "stream", "x-max-age": "1s" })).await;
    api.send("emptied", "gone").await;
    api.wait_for("queues/%2F/emptied", |queue| queue["messages"] == 0).await;
    assert_eq!(api.request("PUT", "/api/tables/%2F/names", "k,name\na,Ada\n").await.status, 201);
    for (name, grouping) in PIPELINES {
        let sql = format!(
            "INSERT INTO queue.\"{name}\" SELECT {AGGREGATES} FROM stream.\"log\" GROUP BY k {grouping}"
        );
        api.put(&format!("pipelines/%2F/{name}"), json!({ "sql": sql })).await;
    }
    append(&api, 1, 1_000).await;
    catch_up(&api).await;
    crate::checkpoint(&mut broker);

    let api = Api::guest(&broker);
    let mut session = mqtt5::connect_persistent(&broker, "session").await;
    session.subscribe("$stream/log?selector=true", QoS::AtLeastOnce).await;
    session.disconnect().await;
    append(&api, 5, 2_000).await;
    catch_up(&api).await;
    api.put("streams/%2F/log/readers/audit", json!({ "offset": 1 })).await;

    api.declare("full", json!({ "x-max-length": 1, "x-overflow": "reject-publish" })).await;
    api.send("full", "in the way").await;
    let sql = "INSERT INTO queue.\"full\" SELECT payload AS text FROM \"held/#\"";
    api.put("pipelines/%2F/held", json!({ "sql": sql })).await;
    stomp::connect(&broker).await.send("/topic/held.1", "waits").await;
    api.wait_for("pipelines/%2F/held", |it| it["messages_in"] == 1 && it["status"] == "waiting")
        .await;
    crate::save(&broker, NAME);
}

#[tokio::test]
async fn streams_and_offsets_open() {
    let broker = crate::open(NAME, Broker::setup());
    let api = Api::guest(&broker);
    let page = api.get("streams/%2F/log/messages?reader=audit").await;
    assert_eq!(column(&page["messages"], "offset"), json!([1]));
    assert_eq!(api.get("streams/%2F/emptied/messages").await["end_offset"], 1);
    let message = mqtt5::connect_persistent(&broker, "session").await.receive().await;
    assert_eq!(serde_json::from_slice::<Value>(&message.payload).unwrap()["x"], 5);
}

#[tokio::test]
async fn pipelines_go_on_with_their_state() {
    let broker = crate::open(NAME, Broker::setup());
    let api = Api::guest(&broker);
    append(&api, 3, 3_000).await;
    append(&api, 9, 200_000).await;
    let expected = json!({
        "n": 3, "sum": 9, "min": 1, "max": 5, "variance": 4.0, "first": 1, "lag": 5, "top": [5, 3],
        "usual": [{ "value": "a", "count": 3 }], "kinds": 3, "median": 3, "name": "Ada",
    });
    let mut client = stomp::connect(&broker).await;
    for (name, _) in PIPELINES {
        let mut client = stomp::connect(&broker).await;
        client.subscribe(&format!("/queue/{name}"), &[]).await;
        let row: Value = serde_json::from_slice(&client.receive().await.body).unwrap();
        assert_eq!(row, expected, "{name}");
    }
    client.subscribe("/amq/queue/full", &[]).await;
    let [_, held] = client.receive_many().await;
    assert_eq!(held.text(), r#"{"text":"waits"}"#);
}
