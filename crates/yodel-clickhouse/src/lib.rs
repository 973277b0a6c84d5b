//! The ClickHouse dialect of yodel.
