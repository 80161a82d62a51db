//! A session that reads files as people save them, and writes files that lose nothing.

pub mod catalog;
pub mod functions;
pub mod memory;
pub mod rules;
pub mod run;
pub mod snapshot;
pub mod sql;
pub mod state;

#[cfg(feature = "cluster")]
pub use rules::keep_order::KEEP_ORDER;
#[cfg(feature = "cluster")]
pub use rules::query_notices::for_each_function;
#[cfg(feature = "report")]
pub use rules::query_notices::without_notices;
pub use sql::statement::Statement;

pub use crate::io::file_format::table_name;
pub use crate::io::progress::Progress;
#[cfg(feature = "cluster")]
pub use crate::io::read::split_scan::{RowGroups, SHARE_ROWS};
pub use crate::io::write::print::Format;
pub use crate::io::write::target::Target;
#[cfg(feature = "report")]
pub use crate::io::write::write_bytes;
pub use run::Outcome;
pub use state::Session;
