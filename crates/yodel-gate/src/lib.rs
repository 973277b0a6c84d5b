//! Who may apply what: the approval ledger and the gate.
