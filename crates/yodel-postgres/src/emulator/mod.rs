//! Local PostgreSQL servers, run from the programs that are installed.

mod cluster;
mod installation;
mod local;
mod throwaway;

pub use cluster::{Cluster, SUPERUSER, hand_over, unprivileged};
pub use installation::Installation;
pub use local::LocalPostgres;
pub use throwaway::Throwaway;
