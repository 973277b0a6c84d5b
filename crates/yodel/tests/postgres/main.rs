//! The binary against real PostgreSQL servers, one module per topic.

mod servers;
