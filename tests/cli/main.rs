//! The command line, against the real broker.

mod importing;
mod inspecting;
mod messages;
mod mosquitto;
mod moving;
mod settings;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;
use troika_test_support::{Broker, Process, troika};

/// `troika`, which finds `broker` as the local one. The words of `line` are its arguments.
fn command(broker: &Broker, line: &str) -> Command {
    let mut command = troika();
    for listener in ["mqtt", "amqp", "stomp", "http"] {
        let variable = format!("TROIKA_LISTEN_{}", listener.to_uppercase());
        command.env(variable, broker.address(listener).to_string());
    }
    command.args(line.split(' '));
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/fixtures"));
    command
}

/// Its standard output if it succeeds, and its standard error if it fails.
fn outcome(command: &mut Command, input: impl AsRef<[u8]>) -> Result<String, String> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_ref()).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn feed(broker: &Broker, line: &str, input: impl AsRef<[u8]>) -> Result<String, String> {
    outcome(&mut command(broker, line), input)
}

#[track_caller]
fn run(broker: &Broker, line: &str) -> String {
    feed(broker, line, "").expect(line)
}

#[track_caller]
fn json(broker: &Broker, line: &str) -> Value {
    serde_json::from_str(&run(broker, line)).unwrap()
}

#[track_caller]
fn refused(broker: &Broker, line: &str, reason: &str) {
    let error = feed(broker, line, "").expect_err(line);
    assert!(error.contains(reason), "{line}: {error}");
}

/// `troika sub`, once it has subscribed.
async fn subscribe(broker: &Broker, line: &str) -> Process {
    let process = Process::spawn(command(broker, &format!("sub {line}")));
    process.wait_for_log("subscribed to").await;
    process
}

/// What it printed, once it has ended.
fn received(mut subscriber: Process) -> Vec<String> {
    assert!(subscriber.wait().success());
    subscriber.log().lines().skip(1).map(String::from).collect()
}

fn define(broker: &Broker, definitions: Value) -> String {
    feed(broker, "import /dev/stdin", definitions.to_string()).unwrap()
}
