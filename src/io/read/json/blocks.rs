//! A JSON file as blocks of whole records, each of which can be parsed without the others.

use std::io::Read;

use datafusion::common::{Result, exec_err};
use serde::de::IgnoredAny;

use crate::io::read::text::{Text, first_fault};

/// The size of a block, which is small enough to stay in the CPU cache.
const BLOCK_BYTES: usize = 1 << 20;

pub(super) struct Block {
    pub bytes: Vec<u8>,
    pub first_line: usize,
    /// The number of bytes of its first line that lie in earlier blocks.
    pub first_column: usize,
}

/// Splits the text where one line ends an object and the next begins one. In valid JSON that is between two records.
/// An array of records is split at a comma, into two arrays.
pub(super) fn blocks(mut text: Text<'_>) -> impl Iterator<Item = Result<Block>> + Send {
    let (mut rest, mut line, mut column) = (Vec::new(), 1, 0);
    let mut next = move || {
        let (mut bytes, mut array): (Vec<u8>, _) = (std::mem::take(&mut rest), ArrayScanner::default());
        loop {
            let known = bytes.len();
            bytes.reserve(BLOCK_BYTES + 1);
            if (&mut text.bytes).take(BLOCK_BYTES as u64).read_to_end(&mut bytes)? < BLOCK_BYTES {
                bytes.extend(bytes.last().filter(|&&last| last != b'\n').map(|_| b'\n'));
                break;
            }
            if let Some(comma) = array.last_comma(&bytes) {
                rest = bytes.split_off(comma);
                rest[0] = b'[';
                bytes.push(b']');
                break;
            }
            let mut starts = memchr::memmem::rfind_iter(&bytes[known..], b"\n{").map(|index| known + index + 1);
            if let Some(start) = starts.find(|&start| bytes[..start].trim_ascii_end().ends_with(b"}")) {
                rest = bytes.split_off(start);
                break;
            }
        }
        let lines_before = |end: usize| memchr::memchr_iter(b'\n', &bytes[..end]).count();
        if let Some((index, fault)) = first_fault(&bytes, text.decoded_from) {
            return exec_err!("line {} {}", line + lines_before(index), fault.replace("read_csv", "read_json"));
        }
        let (first_line, first_column) = (line, column);
        line += lines_before(bytes.len());
        let last_line = memchr::memrchr(b'\n', &bytes).map_or(column + bytes.len(), |end| bytes.len() - end - 1);
        column = last_line - usize::from(bytes.ends_with(b"]"));
        Ok((!bytes.is_empty()).then_some(Block { bytes, first_line, first_column }))
    };
    std::iter::from_fn(move || next().transpose())
}

/// Follows the strings and brackets of a growing text, to find where an outermost array can be split.
#[derive(Default)]
struct ArrayScanner {
    next: usize,
    depth: isize,
    is_in_string: bool,
}

impl ArrayScanner {
    /// Returns the last comma between two records among the bytes that are new, if the text starts with an array.
    fn last_comma(&mut self, bytes: &[u8]) -> Option<usize> {
        bytes.trim_ascii_start().starts_with(b"[").then_some(())?;
        let mut found = None;
        while let Some(byte) = bytes.get(self.next) {
            match (byte, self.is_in_string) {
                (b'\\', true) => self.next += 1,
                (b'"', _) => self.is_in_string = !self.is_in_string,
                (b'[' | b'{', false) => self.depth += 1,
                (b']' | b'}', false) => self.depth -= 1,
                (b',', false) if self.depth == 1 => {
                    let (before, after) =
                        (bytes[..self.next].trim_ascii_end(), bytes[self.next + 1..].trim_ascii_start());
                    found = (before.ends_with(b"}") && after.starts_with(b"{")).then_some(self.next).or(found);
                }
                _ => {}
            }
            // What follows the array is another value, whose commas are its own.
            let has_ended = self.depth == 0 && *byte == b']';
            self.next = if has_ended { usize::MAX } else { self.next + 1 };
        }
        found
    }
}

/// Blanks the brackets and commas of the arrays of records in valid JSON, which leaves one object after another.
pub(super) fn unwrap_arrays(bytes: &mut [u8]) {
    let mut next = 0;
    while let Some(byte) = bytes.get_mut(next) {
        if *byte != b'{' {
            (*byte, next) = (b' ', next + 1);
            continue;
        }
        let mut values = serde_json::Deserializer::from_slice(&bytes[next..]).into_iter::<IgnoredAny>();
        values.next();
        next += values.byte_offset().max(1);
    }
}

/// Writes escaped surrogate pairs out as UTF-8, since Arrow's reader decodes those from U+20000 up wrongly.
pub(super) fn without_surrogate_pairs(bytes: Vec<u8>) -> Vec<u8> {
    const PAIR: usize = br"\ud842\udfb7".len();
    let (mut plain, mut copied, mut next) = (Vec::new(), 0, 0);
    while let Some(start) = bytes.get(next..).and_then(|rest| memchr::memchr(b'\\', rest)).map(|index| next + index) {
        next = start + 2;
        if let Some(pair @ [_, b'u', b'd' | b'D', b'8'..=b'9' | b'a'..=b'b' | b'A'..=b'B', ..]) =
            bytes.get(start..start + PAIR)
            && let Ok(letter) = serde_json::from_slice::<char>(&[b"\"", pair, b"\""].concat())
        {
            plain.extend_from_slice(&bytes[copied..start]);
            plain.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
            (copied, next) = (start + PAIR, start + PAIR);
        }
    }
    if copied == 0 { bytes } else { [&plain, &bytes[copied..]].concat() }
}
