//! Which rows a report is about.

use std::path::Path;

use datafusion::common::{Result, plan_err};

use crate::session::Statement;

/// A file, a table or a query to report on.
#[derive(Clone, Debug)]
pub struct ReportRows {
    /// What can follow `FROM`. The SQL that the page offers repeats it.
    pub(super) sql: String,
    pub(super) title: String,
    /// A query is run once and its rows kept, since it may be slow or give others each time.
    pub(super) is_query: bool,
}

impl ReportRows {
    /// A file, a folder or a pattern.
    pub fn of_path(path: &Path) -> Self {
        let title = path.to_string_lossy().into_owned();
        let name = path.file_name().map_or(title.clone(), |name| name.to_string_lossy().into_owned());
        Self { sql: path_literal(path), title: if path.is_file() { name } else { title }, is_query: false }
    }

    /// A table's name as SQL would have it, in double quotes if it needs them.
    pub fn of_table(name: &str) -> Self {
        Self { sql: name.into(), title: name.into(), is_query: false }
    }

    /// One query, with values for its variables.
    pub fn of_query(sql: &str, variables: &[(String, String)]) -> Result<Self> {
        match Statement::parse_all(sql, variables)?.as_slice() {
            [statement] if let Some(query) = statement.query_text() => {
                Ok(Self { sql: format!("({query})"), title: "The query".into(), is_query: true })
            }
            _ => plan_err!("a report needs one query, such as SELECT"),
        }
    }

    /// What the heading calls the rows.
    pub fn with_title(self, title: &str) -> Self {
        Self { title: title.into(), ..self }
    }
}

pub fn path_literal(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', "''"))
}
