//! Sets up the queues, sessions and connections that the engine needs, and removes them after it.

use anyhow::{Context, Result};

use super::connection::Connection;
use super::dialer::Dialer;
use super::engine::Engine;
use super::plan::{Mode, Plan};
use super::protocols::{Identity, Role};
use super::report::Report;
use super::workload::Protocol;

pub fn run(plan: &Plan) -> Result<Report> {
    let outcome = connect_and_measure(plan);
    match (plan.mode, &outcome) {
        // What is left of a backlog that failed its check is evidence.
        (Mode::Fill(_), _) | (Mode::Drain(_), Err(_)) => outcome,
        _ => {
            let removed = remove(plan).context("cannot remove the run's sessions and queues");
            outcome.and_then(|report| removed.map(|()| report))
        }
    }
}

fn connect_and_measure(plan: &Plan) -> Result<Report> {
    let mut subscribers =
        connect(plan, plan.workload.consume_over, Role::Subscriber, plan.shape.subscribers)?;
    if let Mode::Fill(_) = plan.mode {
        subscribers.drain(..).try_for_each(Connection::close)?;
    }
    let publishers = match plan.mode {
        Mode::Drain(_) => Vec::new(),
        _ => connect(plan, plan.workload.publish_over, Role::Publisher, plan.shape.publishers)?,
    };
    Engine::new(plan, publishers, subscribers)?.run()
}

fn identities(plan: &Plan, role: Role, per_group: u32) -> impl Iterator<Item = Identity> {
    (0..plan.shape.groups)
        .flat_map(move |group| (0..per_group).map(move |index| Identity { role, group, index }))
}

fn connect(plan: &Plan, protocol: Protocol, role: Role, per_group: u32) -> Result<Vec<Connection>> {
    let dialer = Dialer::new(plan, protocol)?;
    identities(plan, role, per_group)
        .map(|identity| {
            let mut connection = dialer.open(identity)?;
            connection
                .call(connection.client.prepare())
                .with_context(|| format!("cannot set up {identity}"))?;
            Ok(connection)
        })
        .collect()
}

/// Uses new connections, because a failed run may have left its own in any state.
fn remove(plan: &Plan) -> Result<()> {
    let protocol = match plan.workload.consume_over {
        Protocol::Mqtt if plan.workload.qos == 0 => return Ok(()),
        Protocol::Stomp if plan.uses_topics() => return Ok(()),
        Protocol::Stomp if plan.target.amqp.is_none() => {
            eprintln!(
                "STOMP cannot delete a queue, so {}-* may remain; give --amqp to have that done",
                plan.name
            );
            return Ok(());
        }
        Protocol::Stomp | Protocol::Amqp => Protocol::Amqp,
        Protocol::Mqtt => Protocol::Mqtt,
    };
    let dialer = Dialer::new(plan, protocol)?;
    identities(plan, Role::Remover, plan.shape.subscribers).try_for_each(|identity| {
        let mut connection = dialer.open(identity)?;
        connection.call(connection.client.prepare())?;
        connection.close()
    })
}
