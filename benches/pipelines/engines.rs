//! One run of a job, on a fresh process.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rumqttc::QoS;
use serde_json::json;
use troika_bench_support::{Broker, Server, Session, Testbed};
use troika_clients::bench::{MqttVersion, Protocol};

use crate::jobs::Job;

/// Events are written this many at a time, and so many such writes may be unacknowledged.
const CHUNK_EVENTS: usize = 1_024;
const CHUNKS_IN_FLIGHT: usize = 16;
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub struct Outcome {
    pub time: Duration,
    pub rows: Vec<Vec<u8>>,
}

/// A pipeline's input never ends, so `closer` follows the events to close their windows.
pub fn troika(
    testbed: &Testbed,
    job: Job,
    events: &[String],
    closer: &str,
    row_count: usize,
) -> Result<Outcome> {
    let server = start_broker(testbed)?;
    let api = server.api()?;
    let definition = json!({ "sql": job.sql() }).to_string();
    api.call("PUT", "/api/pipelines/%2F/bench", definition.as_bytes())?;

    let outcome = through_mqtt(&server, events, closer, row_count)?;
    let counts = api.get("/api/pipelines/%2F/bench")?;
    ensure!(counts["messages_out"] == row_count && counts["errors"] == 0, "it says {counts}");
    Ok(outcome)
}

/// In a pipeline's place: it is a client of a broker on the same core.
pub fn bytewax_behind_broker(
    testbed: &Testbed,
    mut command: Command,
    events: &[String],
    closer: &str,
    row_count: usize,
) -> Result<Outcome> {
    let (server, listener) = (start_broker(testbed)?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
    let numbers =
        [listener.local_addr()?.port().into(), server.port(Protocol::Mqtt).into(), events.len()];
    let mut process = testbed.spawn(command.args(numbers.map(|number| number.to_string())))?;
    let outcome = accept(&listener, &mut process)
        .and_then(|_ready| through_mqtt(&server, events, closer, row_count));
    process.kill().and_then(|()| process.wait())?;
    outcome
}

pub fn bytewax_command(python: &Path, job: Job, form: &str) -> Command {
    let mut command = Command::new(python);
    command.args(["-c", include_str!("dataflows.py"), job.name(), form]);
    command
}

fn start_broker(testbed: &Testbed) -> Result<Server> {
    Server::start(testbed, &testbed.require(Broker::Troika)?, MqttVersion::V3)
}

fn through_mqtt(
    server: &Server,
    events: &[String],
    closer: &str,
    row_count: usize,
) -> Result<Outcome> {
    let mut subscriber = server.mqtt("subscriber", Session::Persistent)?;
    subscriber.subscribe(["rows".into()])?;
    let mut publisher = server.mqtt("publisher", Session::Clean)?;
    let send = move || {
        let mut unacknowledged = 0;
        for chunk in events.chunks(CHUNK_EVENTS).chain([&[closer.to_owned()][..]]) {
            for event in chunk {
                publisher.publish("events", QoS::AtLeastOnce, false, event.as_bytes())?;
            }
            publisher.flush()?;
            let kept = (unacknowledged + chunk.len()).min(CHUNKS_IN_FLIGHT * CHUNK_EVENTS);
            publisher.expect((unacknowledged + chunk.len() - kept) as u64, 0)?;
            unacknowledged = kept;
        }
        publisher.expect(unacknowledged as u64, 0).map(drop)
    };
    let receive = || {
        let mut next = || Ok(subscriber.expect(0, 1)?.context("no row came")?.payload.to_vec());
        (0..row_count).map(|_| next()).collect()
    };
    time(send, receive).inspect_err(|_| server.print_log())
}

pub fn bytewax(testbed: &Testbed, mut command: Command, events: &[String]) -> Result<Outcome> {
    let lines = events.join("\n") + "\n";
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let mut process = testbed.spawn(command.arg(listener.local_addr()?.port().to_string()))?;
    let outcome = accept(&listener, &mut process).and_then(|stream| {
        let send = || {
            (&stream).write_all(lines.as_bytes())?;
            Ok(stream.shutdown(Shutdown::Write)?)
        };
        time(send, || Ok(BufReader::new(&stream).split(b'\n').collect::<Result<_, _>>()?))
    });
    process.kill().and_then(|()| process.wait())?;
    outcome
}

/// It connects once its imports are done and its dataflow is built.
fn accept(listener: &TcpListener, process: &mut Child) -> Result<TcpStream> {
    listener.set_nonblocking(true)?;
    loop {
        match listener.accept() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(POLL_INTERVAL),
            accepted => return Ok(accepted?.0),
        }
        ensure!(process.try_wait()?.is_none(), "Python ended before it connected");
    }
}

fn time(
    send: impl FnOnce() -> Result<()> + Send,
    receive: impl FnOnce() -> Result<Vec<Vec<u8>>>,
) -> Result<Outcome> {
    thread::scope(|scope| {
        let started = Instant::now();
        let sender = scope.spawn(send);
        let rows = receive();
        sender.join().expect("the sender does not panic")?;
        Ok(Outcome { time: started.elapsed(), rows: rows? })
    })
}
