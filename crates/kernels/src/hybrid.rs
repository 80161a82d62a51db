//! Counts the numbers in Parquet's hybrid of run-length encoding and bit packing, without writing them out.
//!
//! Dictionary indices and definition levels are stored so. The `parquet` crate does not expose its decoder. The data is
//! a series of runs, each after a varint. If that is even, half of it is how often the next number repeats. Otherwise
//! half of it is how many groups of eight packed numbers follow.

/// The widest numbers that are counted, in bits. Writers give up a dictionary long before it has so many entries.
pub const MAX_WIDTH: u8 = 20;

/// Adds to `counts[n]` how often `n` occurs among the first `length` numbers, which have `width` bits. `counts` grows to
/// hold all such numbers. Returns `None` if the data is damaged or the numbers are too wide.
pub fn count_numbers(mut data: &[u8], width: u8, mut length: usize, counts: &mut Vec<u32>) -> Option<()> {
    (width <= MAX_WIDTH).then_some(())?;
    counts.resize(counts.len().max(1 << width), 0);
    while length > 0 {
        let header = varint(&mut data)?;
        let (taken, bytes) = if header % 2 == 0 {
            let (repeats, number) = ((header / 2).min(length), data.get(..usize::from(width.div_ceil(8)))?);
            let number = number.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte));
            *counts.get_mut(number)? += repeats as u32;
            (repeats, usize::from(width.div_ceil(8)))
        } else {
            let numbers = (header / 2).checked_mul(8)?.min(length);
            // Some writers leave out the padding of the last group.
            let bytes = (numbers * usize::from(width)).div_ceil(8);
            (bytes <= data.len()).then(|| count_packed(data, width, numbers, counts))?;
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

/// Counts `length` packed numbers. `data` may go on beyond them.
fn count_packed(data: &[u8], width: u8, length: usize, counts: &mut [u32]) {
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                0 => return counts[0] += length as u32,
                1 => count_bits(data, length / 8, counts),
                $($width => count_groups::<$width>(data, length / 8, counts),)*
                _ => 0,
            }
        };
    }
    let counted = 8 * by_width!(2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20);
    for first in (counted..length).map(|index| index * usize::from(width)) {
        let bit = |bit: usize| usize::from(data[(first + bit) / 8] >> ((first + bit) % 8) & 1) << bit;
        counts[(0..usize::from(width)).map(bit).sum::<usize>()] += 1;
    }
}

fn count_bits(data: &[u8], groups: usize, counts: &mut [u32]) -> usize {
    let ones: u32 = data[..groups].iter().map(|byte| byte.count_ones()).sum();
    counts[0] += 8 * groups as u32 - ones;
    counts[1] += ones;
    groups
}

/// Counts up to `groups` groups of eight numbers, and returns how many it counted. Each number is read as part of four
/// bytes, so it stops before a group that has too few bytes after it.
fn count_groups<const WIDTH: usize>(data: &[u8], groups: usize, counts: &mut [u32]) -> usize {
    // With these two lengths known, the loop needs no bounds check.
    let counts = &mut counts[..1 << WIDTH];
    for group in 0..groups {
        let Some(bytes) = data.get(group * WIDTH..group * WIDTH + WIDTH + 4) else { return group };
        for bit in (0..8).map(|index| index * WIDTH) {
            let word = u32::from_le_bytes([0, 1, 2, 3].map(|byte| bytes[bit / 8 + byte]));
            counts[(word >> (bit % 8)) as usize & ((1 << WIDTH) - 1)] += 1;
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::count_numbers;

    /// The format's own example packs 0 to 7 in three bits each.
    const PACKED: [u8; 4] = [0b11, 0b1000_1000, 0b1100_0110, 0b1111_1010];

    #[test]
    fn runs_of_both_kinds_are_counted_up_to_the_length() {
        let (data, mut counts) = ([&PACKED[..], &[0xac, 0x02, 5], &PACKED].concat(), Vec::new());
        assert_eq!(count_numbers(&data, 3, 8 + 150 + 2, &mut counts), Some(()));
        assert_eq!(counts, [2, 2, 1, 1, 1, 151, 1, 1]);
    }

    #[test]
    fn damage_is_noticed() {
        for (data, width) in [(&PACKED[..3], 3), (&[16, 9], 3), (&[0xff; 6], 3), (&PACKED, 21), (&[0, 0], 3)] {
            assert_eq!(count_numbers(data, width, 8, &mut Vec::new()), None, "{data:?}");
        }
    }
}
