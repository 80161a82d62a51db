//! A session that reads files as people save them, and writes files that lose nothing.

pub(crate) mod catalog;
pub(crate) mod functions;
pub(crate) mod memory;
pub(crate) mod rules;
pub(crate) mod run;
pub(crate) mod snapshot;
pub(crate) mod sql;
pub(crate) mod state;

#[cfg(feature = "cluster")]
pub(crate) use rules::keep_order::KEEP_ORDER;
#[cfg(feature = "cluster")]
pub(crate) use rules::query_notices::for_each_function;
#[cfg(feature = "report")]
pub(crate) use rules::query_notices::without_notices;
pub use sql::statement::Statement;

pub use crate::io::file_format::table_name;
pub use crate::io::progress::Progress;
#[cfg(feature = "cluster")]
pub(crate) use crate::io::read::split_scan::{RowGroups, SHARE_ROWS};
pub use crate::io::write::print::Format;
pub use crate::io::write::target::Target;
#[cfg(feature = "cluster")]
pub(crate) use rules::overflow::Checked;
pub use run::Outcome;
pub use state::Session;
