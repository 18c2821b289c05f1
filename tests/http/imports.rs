//! An import happens whole or not at all.

use std::fs;
use std::os::unix::fs::FileExt;

use serde_json::{Value, json};
use troika_test_support::http::Api;
use troika_test_support::{Broker, seeded_rng};

const COUNT: usize = 300;

fn definitions() -> Value {
    let each = |make: fn(String) -> Value| (0..COUNT).map(move |n| make(format!("imported-{n}")));
    json!({
        "vhosts": [{ "name": "plant" }],
        "users": each(|name| json!({ "name": name, "password_hash": "" })).collect::<Value>(),
        "policies": [{ "vhost": "plant", "name": "p", "pattern": "", "definition": { "max-length": 9 } }],
        "queues": each(|name| json!({ "name": name, "vhost": "plant" })).collect::<Value>(),
        "bindings": each(|name| json!({
            "vhost": "plant", "source": "amq.direct", "destination": name, "destination_type": "queue",
        })).collect::<Value>(),
    })
}

async fn counts(broker: &Broker) -> [usize; 5] {
    let export = Api::guest(broker).get("definitions").await;
    ["vhosts", "users", "policies", "queues", "bindings"]
        .map(|it| export[it].as_array().unwrap().len())
}

/// A power cut can lose any part of the last write. Had the import taken several, one that was
/// damaged would leave those before it, or stop the start.
#[tokio::test]
async fn a_crash_leaves_all_of_an_import_or_none() {
    let mut broker = Broker::start();
    let (before, mut rng) = (counts(&broker).await, seeded_rng());
    for place in [Some(0.0), Some(rng.f64()), Some(1.0), None] {
        Api::guest(&broker).post("definitions", definitions()).await;
        broker.kill();
        if let Some(place) = place {
            let files = fs::read_dir(broker.data_dir()).unwrap().map(|it| it.unwrap().path());
            let is_segment =
                |path: &std::path::PathBuf| path.to_string_lossy().contains("/journal-");
            let mut torn = 0;
            for path in files.filter(is_segment) {
                let file = fs::File::options().read(true).write(true).open(path).unwrap();
                let mut bytes = vec![0; 1 << 20];
                file.read_at(&mut bytes, 0).unwrap();
                let names = bytes.windows(9).enumerate().filter(|(_, it)| *it == b"imported-");
                let names: Vec<_> = names.map(|(at, _)| at as u64).collect();
                if let Some(last) = names.len().checked_sub(1) {
                    file.write_all_at(&[0; 9], names[(last as f64 * place) as usize]).unwrap();
                    torn += 1;
                }
            }
            assert_eq!(torn, 1);
        }
        broker.restart();
        let expected = if place.is_some() { before } else { [2, COUNT, 1, COUNT, COUNT] };
        assert_eq!(counts(&broker).await, expected, "torn at {place:?}");
    }
}
