//! AMQP 0-9-1 against the real binary.

#[macro_use]
mod client;

mod acknowledgements;
mod backlogs;
mod connections;
mod consumers;
mod crossings;
mod dead_letters;
mod delays;
mod differential;
mod direct_reply;
mod exchanges;
mod expiry;
mod faults;
mod length_limits;
mod mutations;
mod policies;
mod priorities;
mod publishing;
mod queues;
mod restarts;
mod tangles;
mod transactions;
