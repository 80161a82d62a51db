//! A file's bytes as UTF-8.

use std::fs::File;
use std::io;
use std::io::{BufRead, BufReader, Read};
use std::sync::atomic::Ordering;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::listing::FileEntry;
use super::reader::Reader;
use crate::io::file_format::Compression;

/// A file's decompressed contents as a stream of UTF-8.
pub(crate) struct Text<'a> {
    pub bytes: Box<dyn Read + Send + 'a>,
    /// The encoding, unless UTF-8. The decoder puts U+FFFD for bytes that do not fit it.
    pub decoded_from: Option<&'static Encoding>,
}

impl<'a> Text<'a> {
    pub(crate) fn open(reader: &'a Reader, file: &FileEntry) -> io::Result<Self> {
        let raw = Counted { file: File::open(&file.path)?, reader };
        let mut plain: BufReader<Box<dyn Read + Send>> =
            BufReader::new(match reader.options.compression.or(Compression::of(&file.name)) {
                Some(Compression::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(raw)),
                Some(Compression::Zstd) => Box::new(zstd::Decoder::new(raw)?),
                None => Box::new(raw),
            });
        let encoding = Encoding::for_bom(plain.fill_buf()?).map(|(marked, _)| marked).or(reader.options.encoding);
        let decoded_from = encoding.filter(|&encoding| encoding != UTF_8);
        let bytes =
            DecodeReaderBytesBuilder::new().encoding(decoded_from).utf8_passthru(true).strip_bom(true).build(plain);
        Ok(Self { bytes: Box::new(bytes), decoded_from })
    }
}

/// Returns the offset of the first invalid bytes, and a message about them.
pub(crate) fn first_fault(bytes: &[u8], decoded_from: Option<&'static Encoding>) -> Option<(usize, String)> {
    if let Some(encoding) = decoded_from {
        let index = memchr::memmem::find(bytes, "\u{fffd}".as_bytes())?;
        return Some((index, format!("has bytes that are not {}. Give another encoding", encoding.name())));
    }
    let index = Encoding::utf8_valid_up_to(bytes);
    (index < bytes.len()).then(|| {
        (
            index,
            "has bytes that are not UTF-8. Name the encoding, as in read_csv(path, encoding = 'windows-1252')".into(),
        )
    })
}

/// A file reader that counts bytes for the progress report, and stops when the query is cancelled.
struct Counted<'a> {
    file: File,
    reader: &'a Reader,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.cancellation.check().map_err(|_| io::Error::other("the reading was cancelled"))?;
        let count = self.file.read(buffer)?;
        self.reader.bytes_read.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}
