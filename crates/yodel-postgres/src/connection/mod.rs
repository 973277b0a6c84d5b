//! Reaches a server as psql does. Nothing here knows what yodel does with it.

mod failure;
mod files;
mod options;
mod session;
mod target;
mod tls;
mod verifier;

pub use failure::Failure;
pub(crate) use options::Options;
pub(crate) use session::{AS_LOGIN, Patience};
pub use session::{Record, Session};
pub use tokio_postgres::error::SqlState;
