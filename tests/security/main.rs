//! Who may log in, and what each may do, through the real binary.

mod changes;
mod client;
mod descriptors;
mod limits;
mod logins;
mod origins;
mod proxy;
mod resources;
mod tls;
mod tokens;
mod topic_tree;
mod topics;
mod ways_in;
