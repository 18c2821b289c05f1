//! Who may log in, and what each may do, through the real binary.

mod descriptors;
mod origins;
mod proxy;
mod tls;
