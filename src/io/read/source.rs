//! A path with the options by which it is read.

use std::path::{Path, PathBuf};

use super::options::ReadOptions;
use crate::io::file_format::{STANDARD_INPUT, in_home};

/// A path together with its read options.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Source {
    pub path: PathBuf,
    pub options: ReadOptions,
}

impl Source {
    pub(crate) fn at(path: impl AsRef<Path>) -> Self {
        Self { path: in_home(path.as_ref()), options: ReadOptions::default() }
    }

    /// Whether it can be read only once.
    pub(crate) fn is_pipe(&self) -> bool {
        self.path == Path::new(STANDARD_INPUT)
            || self.path.metadata().is_ok_and(|about| !about.is_file() && !about.is_dir())
    }
}
