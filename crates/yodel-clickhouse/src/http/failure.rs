//! Why a request gave no rows.

use yodel_core::Error;

/// The server's error codes that yodel acts on, from its `ErrorCodes.cpp`.
pub mod code {
    pub const BAD_ARGUMENTS: u32 = 36;
    pub const TABLE_ALREADY_EXISTS: u32 = 57;
    pub const UNKNOWN_TABLE: u32 = 60;
    pub const SYNTAX_ERROR: u32 = 62;
    pub const UNKNOWN_DATABASE: u32 = 81;
    pub const NO_ELEMENTS_IN_CONFIG: u32 = 139;
    pub const TIMEOUT_EXCEEDED: u32 = 159;
    pub const READONLY: u32 = 164;
    pub const QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING: u32 = 216;
    pub const UNKNOWN_STATUS_OF_INSERT: u32 = 319;
    pub const UNFINISHED: u32 = 341;
    pub const QUERY_WAS_CANCELLED: u32 = 394;
    pub const ACCESS_DENIED: u32 = 497;
    pub const AUTHENTICATION_FAILED: u32 = 516;
    pub const NOTHING_TO_KILL: u32 = 785;
    pub const KEEPER_EXCEPTION: u32 = 999;
}

#[derive(Debug)]
pub enum Failure {
    /// The server answered with an exception.
    Server { code: u32, message: String, wrote_rows: bool },
    /// The request never reached a server that could run it.
    Unsent(Error),
    /// No answer came from the server, so the statement may have run, or may still run.
    Unanswered(Error),
}

impl Failure {
    /// From the server's `Code: 60. DB::Exception: … (UNKNOWN_TABLE) (version 26.7.2.1)`.
    pub fn of_server(code: u32, text: &str, wrote_rows: bool) -> Self {
        Self::Server { code, message: plain_message(text), wrote_rows }
    }

    pub fn is(&self, codes: &[u32]) -> bool {
        matches!(self, Self::Server { code, .. } if codes.contains(code))
    }

    pub fn is_missing_table(&self) -> bool {
        self.is(&[code::UNKNOWN_TABLE, code::UNKNOWN_DATABASE])
    }
}

/// An exception's own words, without its number, the server's version or a stack trace.
pub fn plain_message(text: &str) -> String {
    let text = text.split_once("DB::Exception: ").map_or(text, |(_, message)| message);
    let text = text.split_once(", Stack trace").map_or(text, |(message, _)| message);
    text.rsplit_once(" (version ").map_or(text, |(message, _)| message).trim().to_owned()
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Server { code: code::ACCESS_DENIED | code::READONLY, message, .. } => {
                Self::refused(message)
                    .hint("grant what it names, or connect as a user who has it, and run again")
            }
            Failure::Server { message, .. } => Self::new(message),
            Failure::Unsent(error) | Failure::Unanswered(error) => error,
        }
    }
}
