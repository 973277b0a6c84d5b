//! Plan, apply, resume and lint, written once over the dialect traits.
