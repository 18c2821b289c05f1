//! Continuous SQL queries: text in, then messages and time in, rows and state changes out.
