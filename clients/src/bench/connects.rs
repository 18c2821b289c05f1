//! The workloads that measure connections rather than messages.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::connection::Connection;
use super::dialer::Dialer;
use super::plan::Plan;
use super::protocols::{Identity, Role, mqtt};
use super::report::{Meter, Report};

/// Connects, logs in and logs out over and over, a batch of clients at a time.
pub fn churn(plan: &Plan) -> Result<Report> {
    let dialer = Dialer::new(plan, plan.workload.publish_over)?;
    let mut connects = 0;
    let mut churn_for = |time: Duration| -> Result<Report> {
        let (mut meter, before, end) = (Meter::start(), connects, Instant::now() + time);
        while Instant::now() < end {
            let mut batch = Vec::new();
            for _ in 0..plan.shape.publishers {
                // A new client id each time, or the broker could still be busy with its last owner.
                let identity = Identity { role: Role::Publisher, group: 0, index: connects as u32 };
                batch.push((Instant::now(), dialer.dial(identity)?));
                connects += 1;
            }
            for (dialed, connection) in &mut batch {
                connection.await_reply().context("cannot log in")?;
                meter.latency.record(dialed.elapsed().as_nanos() as u64);
                connection.send_logout()?;
            }
            // The side that closes first keeps the port in TIME_WAIT, and this side would run out of ports.
            batch.into_iter().try_for_each(|(_, connection)| connection.await_logout())?;
        }
        Ok(meter.report(plan, "connects", connects - before))
    };
    churn_for(plan.warm_up)?;
    churn_for(plan.duration)
}

/// Opens subscribed connections one after another, holds them, and checks that the broker still serves each.
pub fn hold(plan: &Plan) -> Result<Report> {
    let dialer = Dialer::new(plan, plan.workload.consume_over)?;
    let mut meter = Meter::start();
    let mut connections = Vec::new();
    for group in 0..plan.shape.subscribers {
        let dialed = Instant::now();
        let mut connection = dialer.open(Identity { role: Role::Subscriber, group, index: 0 })?;
        meter.latency.record(dialed.elapsed().as_nanos() as u64);
        connection.call(connection.client.prepare()).context("cannot subscribe")?;
        connections.push(connection);
    }
    let report = meter.report(plan, "connects", connections.len() as u64);
    eprintln!("holding {} connections for {:?}", connections.len(), plan.duration);
    std::thread::sleep(plan.duration);
    for connection in &mut connections {
        connection.call(vec![mqtt::ping()]).context("an idle connection did not last")?;
    }
    connections.into_iter().try_for_each(Connection::close)?;
    Ok(report)
}
