//! The distinct values of a column chunk, numbered in order of first appearance.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, StringArray, make_array};
use arrow::buffer::{Buffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::common::Result;

/// Beyond these limits, a dictionary no longer fits the CPU cache, and is larger than readers expect.
const MAX_ENTRIES: usize = 1 << 17;
const MAX_BYTES: usize = 2 << 20;
const EMPTY: u32 = u32::MAX;

/// A hash table that assigns each distinct value its index in the dictionary page.
pub(crate) struct Dictionary {
    /// Each entry's key and number. The key is a number's bits, a short text itself, or a long one's hash.
    slots: Vec<(u64, u32)>,
    count: u32,
    /// The hash multiplier. It is random, so that no set of values always collides.
    factor: u64,
    /// The entries, encoded as the dictionary page.
    pub page: Vec<u8>,
    /// The offset in `page` of each string's length prefix.
    starts: Vec<usize>,
}

/// Returns the values of a fixed-width array without NULLs, as integers of that width.
pub(crate) fn bits_of<T: ArrowNativeType>(values: &dyn Array) -> ScalarBuffer<T> {
    let data = values.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

impl Dictionary {
    pub(crate) fn new() -> Self {
        Self {
            slots: vec![(0, EMPTY); 256],
            count: 0,
            factor: RandomState::new().hash_one(0) | 1,
            page: Vec::new(),
            starts: Vec::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.count as usize
    }

    pub(crate) fn is_full(&self) -> bool {
        self.len() > MAX_ENTRIES || self.page.len() > MAX_BYTES
    }

    /// Returns the dictionary index of each value, adding those that are new. The array must have no NULLs.
    pub(crate) fn numbers(&mut self, values: &dyn Array) -> Vec<u32> {
        let mut number = |bits: i64, width: usize| {
            self.find(bits as u64, |_, _| true).unwrap_or_else(|| {
                self.page.extend(&bits.to_le_bytes()[..width]);
                self.add(bits as u64)
            })
        };
        match values.data_type().primitive_width() {
            Some(4) => bits_of::<i32>(values).iter().map(|&bits| number(bits.into(), 4)).collect(),
            Some(_) => bits_of::<i64>(values).iter().map(|&bits| number(bits, 8)).collect(),
            None => {
                let texts = values.as_string::<i32>();
                let ends = texts.value_offsets().windows(2);
                ends.map(|ends| self.number_text(&texts.value_data()[ends[0] as usize..], (ends[1] - ends[0]) as usize))
                    .collect()
            }
        }
    }

    /// Returns the dictionary index of the string in the first `length` of `bytes`.
    #[inline(always)]
    fn number_text(&mut self, bytes: &[u8], length: usize) -> u32 {
        // Reading on past a text's end and masking is far quicker than copying a length that varies.
        let word = |start: usize| {
            let (rest, wanted) = (&bytes[start.min(length)..], length.saturating_sub(start).min(8));
            let all = rest.first_chunk().map_or_else(
                || rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
                |&word| u64::from_le_bytes(word),
            );
            all & ((1u128 << (8 * wanted)) - 1) as u64
        };
        let text = &bytes[..length];
        let key = match length {
            0..8 => word(0) | (length as u64) << 56,
            _ => (0..length).step_by(8).fold(length as u64, |hash, start| self.mixed(hash ^ word(start))) | 1 << 63,
        };
        self.find(key, |all, number| length < 8 || all.text(number) == text).unwrap_or_else(|| {
            self.starts.push(self.page.len());
            self.page.extend((length as u32).to_le_bytes().iter().chain(text));
            self.add(key)
        })
    }

    fn text(&self, number: u32) -> &[u8] {
        let number = number as usize;
        &self.page[self.starts[number] + 4..self.starts.get(number + 1).map_or(self.page.len(), |&next| next)]
    }

    #[inline(always)]
    fn mixed(&self, key: u64) -> u64 {
        let product = u128::from(key ^ self.factor.rotate_left(32)) * u128::from(self.factor);
        product as u64 ^ (product >> 64) as u64
    }

    #[inline(always)]
    fn find(&self, key: u64, is_it: impl Fn(&Self, u32) -> bool) -> Option<u32> {
        let mut index = self.mixed(key) as usize;
        loop {
            match self.slots[index & (self.slots.len() - 1)] {
                (_, EMPTY) => return None,
                (found, number) if found == key && is_it(self, number) => return Some(number),
                _ => index = index.wrapping_add(1),
            }
        }
    }

    #[cold]
    fn add(&mut self, key: u64) -> u32 {
        let (mut pending, room) = (vec![(key, self.count)], self.slots.len());
        self.count += 1;
        // A small table is kept nearly empty, since each further probe is a mispredicted branch.
        if self.len() * if room < 1 << 15 { 16 } else { 3 } > room {
            pending.extend(
                std::mem::replace(&mut self.slots, vec![(0, EMPTY); 2 * room])
                    .into_iter()
                    .filter(|slot| slot.1 != EMPTY),
            );
        }
        let last = self.slots.len() - 1;
        for (key, number) in pending {
            let mut index = self.mixed(key) as usize & last;
            while self.slots[index].1 != EMPTY {
                index = (index + 1) & last;
            }
            self.slots[index] = (key, number);
        }
        self.count - 1
    }

    pub(crate) fn entries(&self, data_type: &DataType) -> Result<ArrayRef> {
        if data_type.is_string() {
            let texts = (0..self.count).map(|number| String::from_utf8_lossy(self.text(number)));
            return Ok(Arc::new(StringArray::from_iter_values(texts)));
        }
        let data = ArrayData::builder(data_type.clone()).len(self.len()).add_buffer(Buffer::from_slice_ref(&self.page));
        Ok(make_array(data.build()?))
    }
}
