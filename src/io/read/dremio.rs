//! Reads Parquet footers from Dremio, which writes a list of its own where the format later put a Bloom filter's
//! length.
//!
//! Thrift's rule is to skip a field of an unexpected type, but the `parquet` crate reads it as a number and misreads
//! what follows. So the field is given an unused id, which takes a walk through Thrift's compact encoding.

use parquet::file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::ChunkReader;

/// The ids of the nested fields that lead to the list: `row_groups`, `columns`, `meta_data` and `bloom_filter_length`.
const PATH: [u64; 4] = [4, 1, 3, 15];
const LIST: u8 = 9;
const STRUCT: u8 = 12;
const MAX_DEPTH: usize = 16;

/// Reads the footer with that field skipped. Returns `None` if it is unreadable for another reason.
pub(crate) fn read_footer(file: &impl ChunkReader) -> Option<ParquetMetaData> {
    let end = file.len().checked_sub(8)?;
    let length = FooterTail::try_new(file.get_bytes(end, 8).ok()?.first_chunk()?).ok()?.metadata_length();
    let bytes = file.get_bytes(end.checked_sub(length as u64)?, length).ok()?;
    let mut walk = Walk { bytes: bytes.into(), next: 0, path: Vec::new() };
    walk.value(STRUCT, 0)?;
    ParquetMetaDataReader::decode_metadata(&walk.bytes).ok()
}

struct Walk {
    bytes: Vec<u8>,
    next: usize,
    path: Vec<u64>,
}

impl Walk {
    fn byte(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.next)?;
        self.next += 1;
        Some(byte)
    }

    fn varint(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Some(number)
    }

    /// Passes over a value of Thrift's type `kind`.
    fn value(&mut self, kind: u8, depth: usize) -> Option<()> {
        match kind {
            _ if depth > MAX_DEPTH => None,
            // These types are a byte, or a Boolean in a list.
            1..=3 => self.byte().map(drop),
            4..=6 => self.varint().map(drop),
            7 => (0..8).try_for_each(|_| self.byte().map(drop)),
            8 => (0..self.varint()?).try_for_each(|_| self.byte().map(drop)),
            LIST => {
                let header = self.byte()?;
                let length = if header >> 4 == 15 { self.varint()? } else { (header >> 4).into() };
                (0..length).try_for_each(|_| self.value(header & 15, depth + 1))
            }
            STRUCT => self.fields(depth),
            _ => None,
        }
    }

    /// Walks a struct's fields. A field's header has the difference from the previous id in its upper half, and the
    /// type in its lower.
    fn fields(&mut self, depth: usize) -> Option<()> {
        let mut id = 0;
        while let header @ 1.. = self.byte()? {
            id = if header >> 4 == 0 { self.varint()? >> 1 } else { id + u64::from(header >> 4) };
            self.path.push(id);
            if self.path == PATH && header & 15 == LIST {
                self.bytes[self.next - 1] |= 0xf0;
            }
            // A Boolean field has its value in its header.
            if header & 15 > 2 {
                self.value(header & 15, depth + 1)?;
            }
            self.path.pop();
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_list_in_a_columns_field_15_is_renamed() {
        // The footer nests row groups, columns and metadata, whose fields 13 and 15 are each a list of one number.
        let footer = |field_15| [0x49, 0x1c, 0x19, 0x1c, 0x3c, 0xd9, 0x15, 2, field_15, 0x15, 2, 0, 0, 0, 0].to_vec();
        let mut walk = Walk { bytes: footer(0x29), next: 0, path: Vec::new() };
        assert_eq!((walk.value(STRUCT, 0), walk.bytes), (Some(()), footer(0xf9)));
    }
}
