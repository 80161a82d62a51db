//! The session settings under `outliers.`.

use std::fmt;
use std::str::FromStr;

use datafusion::common::config::{ConfigExtension, ConfigField, ConfigOptions, Visit};
use datafusion::common::{DataFusionError, Result, config_err, extensions_options};

extensions_options! {
    /// Settings of the outlier functions.
    pub struct OutlierOptions {
        /// How rows reach a call after its fit: 'auto', 'replay' (read once and kept), 'rescan' (read twice) or 'pages'
        pub lowering: Lowering, default = Lowering::Auto
        /// The limit of the session's memory pool, which register_all notes for the choice between the two
        pub memory_limit: usize, default = usize::MAX
        /// Whether a Session tells of rows that went unscored, were dropped or were changed
        pub notices: bool, default = true
        /// Whether a Session's query fails if one of its calls could not judge any row
        pub fail_if_unscored: bool, default = false
    }
}

impl ConfigExtension for OutlierOptions {
    const PREFIX: &'static str = "outliers";
}

/// How rows reach the transform after the fit: buffered and replayed, or scanned again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lowering {
    Auto,
    Replay,
    /// Reads the input twice whenever it is known to give the same rows both times.
    Rescan,
    /// Fits on Parquet pages wherever that is possible, however few the rows are.
    Pages,
}

const NAMES: [(&str, Lowering); 4] =
    [("auto", Lowering::Auto), ("replay", Lowering::Replay), ("rescan", Lowering::Rescan), ("pages", Lowering::Pages)];

impl OutlierOptions {
    pub(crate) fn of(config: &ConfigOptions) -> Self {
        config.extensions.get::<Self>().cloned().unwrap_or_default()
    }
}

impl FromStr for Lowering {
    type Err = DataFusionError;

    fn from_str(text: &str) -> Result<Self> {
        match NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
            Some((_, lowering)) => Ok(*lowering),
            None => {
                config_err!("outliers.lowering = '{text}' is not allowed. Give 'auto', 'replay', 'rescan' or 'pages'")
            }
        }
    }
}

impl fmt::Display for Lowering {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        NAMES.iter().filter(|(_, lowering)| lowering == self).try_for_each(|(name, _)| f.write_str(name))
    }
}

impl ConfigField for Lowering {
    fn visit<V: Visit>(&self, visitor: &mut V, key: &str, description: &'static str) {
        visitor.some(key, self, description);
    }

    fn set(&mut self, _: &str, value: &str) -> Result<()> {
        *self = value.parse()?;
        Ok(())
    }
}

type Listen = dyn Fn(&[String]) + Send + Sync;

/// A callback that receives the names of the columns that a table function chose.
pub(crate) struct ColumnListener(pub Box<Listen>);
