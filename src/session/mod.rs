//! A session that reads files as people save them, and writes files that lose nothing.

mod cancel;
mod catalog;
mod config;
mod functions;
mod keep_order;
mod kind;
mod memory;
mod metadata;
mod mixed_columns;
mod names;
mod nan_pruning;
mod nested;
mod paths;
mod prepare;
mod query_notices;
mod read;
mod remedies;
mod run;
mod snapshot;
mod spelling;
mod state;
mod statement;
mod store;
mod syntax;
mod tokens;
mod unsupported;
mod watch;
mod write;

#[cfg(feature = "cluster")]
pub use keep_order::KEEP_ORDER;
pub use kind::table_name;
#[cfg(feature = "cluster")]
pub use query_notices::for_each_function;
#[cfg(feature = "report")]
pub use query_notices::without_notices;
#[cfg(feature = "cluster")]
pub use read::shares::{RowGroups, SHARE_ROWS};
pub use run::Outcome;
pub use state::Session;
pub use statement::Statement;
pub use watch::Progress;
#[cfg(feature = "report")]
pub use write::write_bytes;
pub use write::{Format, Target};
