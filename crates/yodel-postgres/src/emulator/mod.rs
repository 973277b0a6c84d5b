//! Local PostgreSQL servers, run from the programs that are installed.

mod cluster;
mod installation;
mod throwaway;

pub use cluster::{Cluster, SUPERUSER, hand_over, unprivileged};
pub use installation::Installation;
pub use throwaway::Throwaway;
