//! All integration tests, in one binary because each would link all of DataFusion.

mod slt;
mod support;
