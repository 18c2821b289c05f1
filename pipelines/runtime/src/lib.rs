//! Runs queries inside the broker, exactly once.
