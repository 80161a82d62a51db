//! The errors whose remedy depends on the interface, so that an application can tell them apart and add its own advice.

use std::fmt;

use datafusion::common::DataFusionError;

/// A statement lacks something that the application supplies. It is the source of a [`DataFusionError::External`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum UsageError {
    /// A table was not found, and the session has none at all.
    NoTables {
        /// DataFusion's own message, which names the table.
        cause: String,
    },
    /// A variable such as `$month` was given no value.
    UnboundVariable {
        /// The name without its `$`.
        name: String,
        /// The line of the script, counted from 1.
        line: u64,
    },
}

impl UsageError {
    /// Finds the error that caused `error`, if it is one of these.
    pub fn of(error: &DataFusionError) -> Option<&Self> {
        if let DataFusionError::External(source) = error.find_root() { source.downcast_ref() } else { None }
    }
}

impl fmt::Display for UsageError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoTables { cause } => write!(f, "{cause}. There are no tables. Read a file with FROM 'path'"),
            Self::UnboundVariable { name, line } => write!(f, "${name} on line {line} has no value"),
        }
    }
}

impl std::error::Error for UsageError {}

impl From<UsageError> for DataFusionError {
    fn from(error: UsageError) -> Self {
        Self::External(Box::new(error))
    }
}
