//! Specifies which rows a report is about.

use std::path::Path;

use datafusion::common::{Result, plan_err};

use crate::session::Statement;

/// A file, a table or a query to report on.
#[derive(Clone, Debug)]
pub struct ReportRows {
    /// The SQL that follows `FROM`. The queries that the page offers repeat it.
    pub(super) sql: String,
    pub(super) title: String,
    /// Whether the rows come from a query. A query is run once and its rows are saved, since it may be slow or give
    /// different rows each time.
    pub(super) is_query: bool,
}

impl ReportRows {
    /// Reports on a file, a folder or a glob pattern.
    pub fn of_path(path: &Path) -> Self {
        let title = path.to_string_lossy().into_owned();
        let name = path.file_name().map_or(title.clone(), |name| name.to_string_lossy().into_owned());
        Self { sql: path_literal(path), title: if path.is_file() { name } else { title }, is_query: false }
    }

    /// Reports on a table. `name` is written as in SQL, in double quotes if it needs them.
    pub fn of_table(name: &str) -> Self {
        Self { sql: name.into(), title: name.into(), is_query: false }
    }

    /// Reports on one query, with values for its variables.
    pub fn of_query(sql: &str, variables: &[(String, String)]) -> Result<Self> {
        match Statement::parse_all(sql, variables)?.as_slice() {
            [statement] if let Some(query) = statement.query_text() => {
                Ok(Self { sql: format!("({query})"), title: "The query".into(), is_query: true })
            }
            _ => plan_err!("a report needs one query, such as SELECT"),
        }
    }

    /// Sets the name that the report's heading gives the rows.
    pub fn with_title(self, title: &str) -> Self {
        Self { title: title.into(), ..self }
    }
}

pub(crate) fn path_literal(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', "''"))
}
