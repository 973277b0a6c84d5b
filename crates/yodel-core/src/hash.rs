//! The hashes that yodel stores. Their formulas are part of the stored formats and never change.

use serde::Serialize;
use sha2::{Digest, Sha256};

/// `sha256:<hex>` of some bytes.
pub fn of_bytes(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// `sha256:<hex>` of a value's canonical JSON (RFC 8785).
pub fn of_json(value: &impl Serialize) -> String {
    of_bytes(serde_json_canonicalizer::to_vec(value).expect("yodel's own types are JSON"))
}

/// The first 64 bits of [`of_bytes`], as hex: for names, not for trust.
pub fn short(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}
