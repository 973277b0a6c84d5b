//! The PostgreSQL dialect of yodel.
