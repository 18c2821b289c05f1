//! Whole runs through a tiny MQTT relay that can be told to misbehave: a fault must fail the run.

use std::io::{BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use troika_clients::bench::{Args, Report, measure};

/// Turns a connection's n-th PUBLISH into the bytes that each subscriber gets.
type Fault = fn(usize, Vec<u8>) -> Vec<u8>;

/// Serves one connection. Every packet of these runs is short enough for a one-byte length.
fn relay(
    mut stream: &TcpStream,
    subscribers: &Mutex<Vec<TcpStream>>,
    fault: Fault,
) -> std::io::Result<()> {
    let (mut reader, mut published) = (BufReader::new(stream), 0);
    loop {
        let mut packet = vec![0; 2];
        reader.read_exact(&mut packet)?;
        packet.resize(2 + usize::from(packet[1]), 0);
        reader.read_exact(&mut packet[2..])?;
        match packet[0] {
            0x10 => stream.write_all(&[0x20, 2, 0, 0])?,
            0x82 => {
                subscribers.lock().unwrap().push(stream.try_clone()?);
                stream.write_all(&[0x90, 3, 0, 1, 0])?;
            }
            0x30 => {
                let bytes = fault(published, packet);
                published += 1;
                subscribers
                    .lock()
                    .unwrap()
                    .iter_mut()
                    .try_for_each(|subscriber| subscriber.write_all(&bytes))?;
            }
            _ => return stream.shutdown(std::net::Shutdown::Both),
        }
    }
}

fn run(flags: &str, fault: Fault) -> Result<Report, String> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let subscribers = Arc::new(Mutex::new(Vec::new()));
        for stream in listener.incoming() {
            let subscribers = Arc::clone(&subscribers);
            thread::spawn(move || relay(&stream?, &subscribers, fault));
        }
    });
    let command_line = format!("mqtt-q0 --mqtt {address} --body-bytes 40 --warm-up 0 {flags}");
    measure(&Args::parse(&command_line).unwrap()).map_err(|error| format!("{error:#}"))
}

#[test]
fn a_faithful_broker_passes() {
    let report =
        run("--messages 500 --publishers 3 --subscribers 2 --ahead 50", |_, packet| packet)
            .unwrap();
    let latency = report.latency.unwrap();
    assert!(
        report.count == 1_000 && 0.0 < latency.p50_us && latency.p50_us <= latency.max_us,
        "{report}"
    );
}

#[test]
fn a_fault_fails_the_run_at_once() {
    let faults: [(Fault, &str); 3] = [
        (|n, packet| if n == 5 { Vec::new() } else { packet }, "gap or reordering: message 6"),
        (|n, packet| if n == 5 { packet.repeat(2) } else { packet }, "duplicate: message 5"),
        (
            |_, packet| [&packet[..packet.len() - 1], &[!packet[packet.len() - 1]]].concat(),
            "message 0 of publisher 0",
        ),
    ];
    for (fault, cause) in faults {
        let error = run("--duration 60", fault).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_lost_tail_is_noticed_and_publishers_stop_at_the_limit() {
    let error = run("--duration 0.5 --timeout 2 --ahead 7", |_, _| Vec::new()).unwrap_err();
    assert!(error.contains("loss: only 0 of the 7 messages"), "{error}");
}
