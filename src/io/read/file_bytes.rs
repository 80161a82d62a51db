//! The bytes of a local or remote file, for the `parquet` crate.

use std::fs::File;
use std::io::{self, Read};

use bytes::Bytes;
use parquet::errors::Result;
use parquet::file::reader::{ChunkReader, Length};

use super::listing::FileEntry;
use crate::io::remote::file::RemoteFile;

pub(crate) enum FileBytes {
    Local(File),
    Remote(RemoteFile),
}

impl FileBytes {
    pub(crate) fn open(file: &FileEntry) -> io::Result<Self> {
        file.remote.clone().map_or_else(|| File::open(&file.path).map(Self::Local), |remote| Ok(Self::Remote(remote)))
    }
}

impl Length for FileBytes {
    fn len(&self) -> u64 {
        match self {
            Self::Local(file) => file.len(),
            Self::Remote(file) => file.meta.size,
        }
    }
}

impl ChunkReader for FileBytes {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(match self {
            Self::Local(file) => Box::new(file.get_read(start)?),
            Self::Remote(file) => Box::new(file.reader_at(start)),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        match self {
            Self::Local(file) => file.get_bytes(start, length),
            Self::Remote(file) => Ok(file.range(start..start.saturating_add(length as u64))?),
        }
    }
}
