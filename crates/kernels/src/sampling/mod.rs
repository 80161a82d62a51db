//! Random choices that do not depend on the order of the rows.
//!
//! `HashOrder` orders rows by the hashes of their values, and `hash_sample` finds the rows at given ranks of that order
//! in several passes. `SeededRng` makes all other random choices.

pub mod hash_order;
pub mod hash_sample;
pub mod rng;
