//! The commands that need no server.

mod lint;
