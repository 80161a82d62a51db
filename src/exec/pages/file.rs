//! A file for the `parquet` crate's page reader, with one system call for each read.
//!
//! The crate's own reader of a `File` takes about ten for each page, which counts where a page has 20,000 indices.

use std::fs::File;
use std::io;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::Result;
use parquet::file::reader::{ChunkReader, Length};

/// A page's header is shorter than this, unless its statistics hold long texts.
const HEADER_BYTES: usize = 256;

#[derive(Clone)]
pub(super) struct PageFile {
    file: Arc<File>,
    length: u64,
    position: u64,
}

impl PageFile {
    pub(super) fn open(path: &Path) -> io::Result<Arc<Self>> {
        let file = File::open(path)?;
        Ok(Arc::new(Self { length: file.metadata()?.len(), file: Arc::new(file), position: 0 }))
    }

    /// Appends bytes from `position` on, at most as many as fit in the vector's capacity, and returns how many.
    #[cfg(unix)]
    fn append_at(&self, position: u64, bytes: &mut Vec<u8>) -> io::Result<usize> {
        Ok(rustix::io::retry_on_intr(|| {
            rustix::io::pread(&self.file, rustix::buffer::spare_capacity(bytes), position)
        })?)
    }

    #[cfg(not(unix))]
    fn append_at(&self, position: u64, bytes: &mut Vec<u8>) -> io::Result<usize> {
        io::Seek::seek(&mut &*self.file, io::SeekFrom::Start(position))?;
        (&*self.file).take((bytes.capacity() - bytes.len()) as u64).read_to_end(bytes)
    }
}

impl Read for PageFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut bytes = Vec::with_capacity(buffer.len());
        let count = self.append_at(self.position, &mut bytes)?.min(buffer.len());
        buffer[..count].copy_from_slice(&bytes[..count]);
        self.position += count as u64;
        Ok(count)
    }
}

impl Length for PageFile {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for PageFile {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(BufReader::with_capacity(HEADER_BYTES, Self { position: start, ..self.clone() }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let mut bytes = Vec::with_capacity(length.min(self.length as usize));
        while bytes.len() < length {
            if self.append_at(start + bytes.len() as u64, &mut bytes)? == 0 {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
            }
        }
        bytes.truncate(length);
        Ok(bytes.into())
    }
}
