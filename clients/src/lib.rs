//! Where Troika is the client.
