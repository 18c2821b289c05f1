//! The PEM files: how they are read, at start-up and when they change.

use std::io::Write;
use std::os::unix::fs::symlink;

use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use troika_test_support::{Broker, Setup, eventually};

use super::authority::{Authority, Issued};
use super::client::{Client, answers_a_ping};

fn der(pem: &str) -> CertificateDer<'static> {
    CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()
}

/// The chain that a new client is shown.
fn shown(broker: &Broker, authority: &Authority) -> Vec<CertificateDer<'static>> {
    let client = Client::trusting(authority);
    let mut stream = client.tls(client.tcp(broker, "mqtts"));
    stream.flush().unwrap();
    stream.conn.peer_certificates().unwrap().into()
}

/// The one line with which start-up fails.
fn refusal(setup: Setup) -> String {
    let mut process = setup.spawn();
    assert_eq!(process.wait().code(), Some(1));
    assert!(!setup.data_dir().exists());
    assert_eq!(process.log().lines().count(), 1);
    process.log()
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let authority = Authority::new();
    let (Issued { certificate, key }, ca) = (authority.issue("broker"), authority.pem());
    let savers: [fn(&str) -> String; 4] = [
        |pem| format!("\u{feff}{}", pem.replace('\n', "\r\n")),
        |pem| pem.trim_end().into(),
        |pem| pem.lines().map(|line| format!("\t  {line} \n\n")).collect(),
        |pem| format!("Bag Attributes\n  friendlyName: Zoë\n{pem}"),
    ];
    for save in savers {
        // One file for both, joined as `cat` would.
        authority.save("cert", [&certificate, &ca, &key].map(|pem| save(pem)).concat());
        let broker = authority.broker().env("TROIKA_TLS_KEY_FILE", authority.file("cert")).start();
        assert_eq!(shown(&broker, &authority), [der(&certificate), der(&ca)]);
    }
}

#[test]
fn a_bad_file_stops_start_up_with_its_name_and_its_fault() {
    let authority = Authority::new();
    let (own, other) = (authority.issue("broker"), authority.issue("other"));
    let Issued { certificate, key } = &own;
    let section = |label, body| format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n");
    let utf_16 = "\u{feff}".encode_utf16().chain(key.encode_utf16()).flat_map(u16::to_le_bytes);
    let cases: [(&str, Vec<u8>, &str); 14] = [
        ("cert", vec![], "is empty"),
        ("cert", "hello".into(), "is not PEM"),
        ("cert", der(certificate).to_vec(), "is binary"),
        ("cert", certificate[..200].into(), "is cut short"),
        ("cert", key.clone().into(), "no CERTIFICATE"),
        ("cert", section("CERTIFICATE", "!!!").into(), "not valid base64"),
        ("cert", section("CERTIFICATE", "AAAA").into(), "not valid X.509"),
        ("cert", (authority.pem() + certificate).into(), "not the key of the first certificate"),
        ("key", other.key.into(), "not the key of the first certificate"),
        ("key", certificate.clone().into(), "no PRIVATE KEY"),
        ("key", utf_16.collect(), "UTF-16"),
        ("key", section("ENCRYPTED PRIVATE KEY", "AAAA").into(), "has a passphrase"),
        ("key", section("PRIVATE KEY", "AAAA").into(), "must be RSA"),
        ("ca", section("CERTIFICATE", "AAAA").into(), "certificate 1 is not valid"),
    ];
    for (name, contents, fault) in cases {
        authority.install(&own);
        authority.save(name, contents);
        let line = refusal(authority.broker_of_devices());
        let file = format!("{name}_file {:?}", authority.file(name));
        assert!(line.contains(&file) && line.contains(fault), "{fault}: {line}");
    }
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let authority = Authority::new();
    let with = |settings| authority.broker().settings(settings);
    for (setup, fault) in [
        (with("").without_env("TROIKA_TLS_KEY_FILE"), "needs both tls.cert_file and tls.key_file"),
        (with("").env("TROIKA_TLS_KEY_FILE", authority.file("absent")), "cannot be read"),
        (with("tls.require_client_certificate = ['mqtts']"), "needs tls.client_ca_file"),
        (with("tls.require_client_certificate = ['mqtt']"), "names mqtt, which has no TLS"),
        (with("listen.proxy_protocol = ['mqqt']"), "unknown value `mqqt`"),
        (with("listen.anonymous_user.mqtt = ''"), "listen.anonymous_user must have"),
    ] {
        let line = refusal(setup);
        assert!(line.contains(fault), "{fault}: {line}");
    }
}

#[tokio::test]
async fn new_files_serve_new_clients_and_bad_ones_change_nothing() {
    let authority = Authority::new();
    let (broker, client) = (authority.broker().start(), Client::trusting(&authority));
    let mut connected = client.connect(&broker, "mqtts");
    assert_eq!(client.mqtt(&mut connected), Some(true));
    let (first, second, third) =
        (shown(&broker, &authority), authority.issue("second"), authority.issue("third"));

    authority.save("cert", &second.certificate);
    broker.wait_for_log("not the key of the first certificate").await;
    assert_eq!(shown(&broker, &authority), first);
    authority.save("key", &second.key);
    let shows = |issued: &Issued| shown(&broker, &authority) == [der(&issued.certificate)];
    eventually("the second certificate", async || shows(&second)).await;

    // As Certbot and Kubernetes do it.
    for (name, pem) in [("cert", &third.certificate), ("key", &third.key)] {
        authority.save(&format!("{name}3"), pem);
        symlink(format!("{name}3"), authority.file("link")).unwrap();
        std::fs::rename(authority.file("link"), authority.file(name)).unwrap();
    }
    eventually("the third certificate", async || shows(&third)).await;
    assert!(answers_a_ping(&mut connected));
}
