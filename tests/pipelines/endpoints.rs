//! HTTP sinks, against a server of the test's own.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use troika_test_support::within;

use crate::{Site, numbered};

const POST: &str = r#"INSERT INTO http."hook" SELECT n FROM "in""#;

struct Request {
    stream: BufReader<TcpStream>,
    head: String,
    rows: Vec<Value>,
}

async fn start(more_settings: &str) -> (Site, TcpListener) {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/secret-path", server.local_addr().unwrap());
    let settings = format!("[[http_sinks]]\nname = 'hook'\nurl = '{url}'\n{more_settings}");
    let site = Site::with_settings(&settings).await;
    site.put("p", POST).await;
    (site, server)
}

impl Request {
    async fn next(server: &TcpListener) -> Self {
        let mut stream = BufReader::new(within("a request", server.accept()).await.unwrap().0);
        let mut head = String::new();
        while stream.read_line(&mut head).await.unwrap() > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.unwrap().parse().unwrap()];
        stream.read_exact(&mut body).await.unwrap();
        Self { stream, head, rows: serde_json::from_slice(&body).unwrap() }
    }

    async fn answer(mut self, status: u16) -> Vec<Value> {
        let headers = "location: /elsewhere\r\nconnection: close\r\ncontent-length: 0";
        let response = format!("HTTP/1.1 {status} X\r\n{headers}\r\n\r\n");
        self.stream.write_all(response.as_bytes()).await.unwrap();
        self.rows
    }
}

#[tokio::test]
async fn rows_are_posted_in_order_and_in_batches_until_they_are_taken() {
    let (mut site, server) = start("batch_rows = 40\nauthorization = 'Bearer key'").await;
    site.send("/topic/in", numbered(0..100)).await;
    for status in [503, 307] {
        let request = Request::next(&server).await;
        assert!(request.head.starts_with("POST /secret-path "), "{}", request.head);
        assert!(request.head.contains("authorization: Bearer key"), "{}", request.head);
        assert_eq!(request.answer(status).await[0], json!({ "n": 0 }));
    }
    let unanswered = Request::next(&server).await;
    assert!(unanswered.head.starts_with("POST /secret-path "), "it followed a redirect");
    let found = site.await_reason("p", "307").await;
    assert!(!format!("{found}{}", site.broker.log()).contains("secret-path"));

    let site = site.restart().await;
    let (mut rows, mut requests) = (Vec::new(), 0);
    while rows.len() < 100 {
        let batch = Request::next(&server).await.answer(204).await;
        assert!(batch.len() <= 40);
        rows.extend(batch);
        requests += 1;
    }
    assert_eq!(rows, numbered(0..100));
    assert!(requests < 50, "{requests}");
    site.await_fields("p", json!({ "status": "running", "lag": 0 })).await;
}

#[tokio::test]
async fn a_request_that_gets_no_answer_is_sent_again() {
    let (mut site, server) = start("timeout_seconds = 1").await;
    site.send("/topic/in", numbered(0..1)).await;
    let _first = Request::next(&server).await;
    let second = Request::next(&server).await;
    assert_eq!(second.rows, numbered(0..1));
    assert!(site.broker.terminate().success());
}

#[tokio::test]
async fn only_the_row_that_an_endpoint_rejects_is_set_aside() {
    let (mut site, server) = start("").await;
    site.record("errors", "pipelines.#").await;
    site.send("/topic/in", numbered(0..8)).await;
    let (mut rows, wrong) = (Vec::new(), json!({ "n": 3 }));
    while rows.len() < 7 {
        match Request::next(&server).await {
            request if request.rows.contains(&wrong) => drop(request.answer(422).await),
            request => rows.extend(request.answer(200).await),
        }
    }
    assert_eq!(rows, [numbered(0..3), numbered(4..8)].concat());
    assert_eq!(site.take("errors", 1).await[0]["row"], wrong);
}

#[tokio::test]
async fn only_an_endpoint_that_is_allowed_in_the_vhost_is_a_sink() {
    let (site, _server) = start("").await;
    site.refuse("q", &POST.replace("hook", "other"), 400, "[[http_sinks]]").await;
    site.api.put("vhosts/v", json!({})).await;
    let elsewhere = site.api.call("PUT", "pipelines/v/q", json!({ "sql": POST })).await;
    elsewhere.expect_failure(400, "[[http_sinks]]");
}

#[tokio::test]
async fn rows_go_over_tls_only_to_a_server_that_is_trusted() {
    let [trusted, stranger] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let ca_file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&ca_file, trusted.cert.pem()).unwrap();
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, ca_file) = (server.local_addr().unwrap(), ca_file.path());
    let settings =
        format!("[[http_sinks]]\nname = 'hook'\nurl = 'https://{address}'\nca_file = {ca_file:?}");
    let mut site = Site::with_settings(&settings).await;
    site.put("p", POST).await;
    site.send("/topic/in", numbered(0..1)).await;

    let accept = async |identity: rcgen::CertifiedKey<rcgen::KeyPair>| {
        let key = identity.signing_key.serialize_der().try_into().unwrap();
        let config = ServerConfig::builder_with_provider(troika_transport::crypto_provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key);
        let stream = within("a connection", server.accept()).await.unwrap().0;
        TlsAcceptor::from(Arc::new(config.unwrap())).accept(stream).await
    };
    assert!(accept(stranger).await.is_err());
    site.await_reason("p", "certificate").await;
    let mut request = Vec::new();
    BufReader::new(accept(trusted).await.unwrap()).read_until(b']', &mut request).await.unwrap();
    assert!(request.ends_with(br#"[{"n":0}]"#));
}
