//! Reads Parquet's hybrid of run-length encoding and bit packing, and counts its numbers without writing them out.
//!
//! Dictionary indices and definition levels are stored so. The `parquet` crate does not expose its decoder. The data is
//! a series of runs, each after a varint. If that is even, half of it is how often the next number repeats. Otherwise
//! half of it is how many groups of eight packed numbers follow.

/// The widest numbers that are read, in bits. Writers give up a dictionary long before it has so many entries.
const MAX_WIDTH: u8 = 20;

/// Adds to `counts[n]` how often `n` occurs among the first `length` numbers, which have `width` bits. `counts` grows to
/// hold all such numbers. Returns `None` if the data is damaged or the numbers are too wide.
pub fn count_numbers(data: &[u8], width: u8, length: usize, counts: &mut Vec<u32>) -> Option<()> {
    counts.resize(counts.len().max(1 << width.min(MAX_WIDTH)), 0);
    read(data, width, length, &mut Counts(counts))
}

/// Appends the first `length` numbers, which have `width` bits. Returns `None` as `count_numbers` does.
pub fn append_numbers(data: &[u8], width: u8, length: usize, numbers: &mut Vec<u32>) -> Option<()> {
    read(data, width, length, numbers)
}

/// Takes the numbers as they are read. None has more bits than the width.
trait Sink {
    fn repeat(&mut self, number: u32, times: usize);

    fn add_eight<const WIDTH: usize>(&mut self, numbers: [u32; 8]);
}

struct Counts<'a>(&'a mut [u32]);

impl Sink for Counts<'_> {
    #[inline(always)]
    fn repeat(&mut self, number: u32, times: usize) {
        self.0[number as usize] += times as u32;
    }

    #[inline(always)]
    fn add_eight<const WIDTH: usize>(&mut self, numbers: [u32; 8]) {
        // With this length known, the numbers need no bounds check.
        let counts = &mut self.0[..1 << WIDTH];
        if WIDTH == 1 {
            let ones: u32 = numbers.iter().sum();
            counts[0] += 8 - ones;
            counts[WIDTH] += ones;
        } else {
            numbers.iter().for_each(|&number| counts[number as usize] += 1);
        }
    }
}

impl Sink for Vec<u32> {
    #[inline(always)]
    fn repeat(&mut self, number: u32, times: usize) {
        self.resize(self.len() + times, number);
    }

    #[inline(always)]
    fn add_eight<const WIDTH: usize>(&mut self, numbers: [u32; 8]) {
        self.extend_from_slice(&numbers);
    }
}

fn read(mut data: &[u8], width: u8, mut length: usize, sink: &mut impl Sink) -> Option<()> {
    (width <= MAX_WIDTH).then_some(())?;
    while length > 0 {
        let header = varint(&mut data)?;
        let (taken, bytes) = if header % 2 == 0 {
            let (repeats, bytes) = ((header / 2).min(length), data.get(..usize::from(width.div_ceil(8)))?);
            let number = bytes.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte));
            (number >> width == 0).then(|| sink.repeat(number, repeats))?;
            (repeats, bytes.len())
        } else {
            let numbers = (header / 2).checked_mul(8)?.min(length);
            // Some writers leave out the padding of the last group.
            let bytes = (numbers * usize::from(width)).div_ceil(8);
            (bytes <= data.len()).then(|| read_packed(data, width, numbers, sink))?;
            (numbers, bytes)
        };
        (data, length) = (&data[bytes..], length - taken);
    }
    Some(())
}

fn varint(data: &mut &[u8]) -> Option<usize> {
    let mut number = 0u64;
    for shift in [0, 7, 14, 21, 28] {
        let byte = data.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return usize::try_from(number).ok();
        }
    }
    None
}

/// Reads `length` packed numbers. `data` may go on beyond them.
fn read_packed(data: &[u8], width: u8, length: usize, sink: &mut impl Sink) {
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => read_groups::<$width>(data, length / 8, sink),)*
                _ => 0,
            }
        };
    }
    let done = 8 * by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20);
    for first in (done..length).map(|index| index * usize::from(width)) {
        let bit = |bit: usize| u32::from(data[(first + bit) / 8] >> ((first + bit) % 8) & 1) << bit;
        sink.repeat((0..usize::from(width)).map(bit).sum(), 1);
    }
}

/// Reads up to `groups` groups of eight numbers, and returns how many it read. Each number is taken from four bytes, so it
/// stops before a group that has too few bytes after it.
fn read_groups<const WIDTH: usize>(data: &[u8], groups: usize, sink: &mut impl Sink) -> usize {
    for group in 0..groups {
        let Some(bytes) = data.get(group * WIDTH..group * WIDTH + WIDTH + 4) else { return group };
        let mut numbers = [0; 8];
        for (index, number) in numbers.iter_mut().enumerate() {
            let (byte, shift) = (index * WIDTH / 8, index * WIDTH % 8);
            let word = u32::from_le_bytes([bytes[byte], bytes[byte + 1], bytes[byte + 2], bytes[byte + 3]]);
            *number = word >> shift & ((1 << WIDTH) - 1);
        }
        sink.add_eight::<WIDTH>(numbers);
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::{append_numbers, count_numbers};

    /// The format's own example packs 0 to 7 in three bits each.
    const PACKED: [u8; 4] = [0b11, 0b1000_1000, 0b1100_0110, 0b1111_1010];

    #[test]
    fn runs_of_both_kinds_are_read_up_to_the_length() {
        let (data, mut counts) = ([&PACKED[..], &[0xac, 0x02, 5], &PACKED].concat(), Vec::new());
        assert_eq!(count_numbers(&data, 3, 8 + 150 + 2, &mut counts), Some(()));
        assert_eq!(counts, [2, 2, 1, 1, 1, 151, 1, 1]);
        let mut numbers = Vec::new();
        assert_eq!(append_numbers(&data, 3, 8 + 150 + 2, &mut numbers), Some(()));
        assert!(numbers.into_iter().eq((0..8).chain([5; 150]).chain(0..2)));
    }

    #[test]
    fn damage_is_noticed() {
        for (data, width) in [(&PACKED[..3], 3), (&[16, 9], 3), (&[0xff; 6], 3), (&PACKED, 21), (&[0, 0], 3)] {
            assert_eq!(count_numbers(data, width, 8, &mut Vec::new()), None, "{data:?}");
        }
    }
}
