//! The encodings of a page's values, as the Parquet format defines them.

use arrow::buffer::NullBuffer;

fn varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Appends `count` values of `width` bits, the lowest bit first. Those that `values` lacks are 0.
fn pack(values: &[u32], count: usize, width: u32, out: &mut Vec<u8>) {
    let (start, length) = (out.len(), count * width as usize / 8);
    out.resize(start + length + 16, 0);
    let (bytes, mut next, mut held, mut bits) = (&mut out[start..], 0, 0u64, 0);
    // Fewer than 8 bits are left over from each step, so 56 more always fit.
    let mut put = |value: u64, width: u32| {
        held |= value << bits;
        bits += width;
        bytes[next..next + 8].copy_from_slice(&held.to_le_bytes());
        next += bits as usize / 8;
        (held, bits) = (held >> (bits & 56), bits % 8);
    };
    let (fours, rest) = if width <= 14 { values.as_chunks::<4>() } else { (&[][..], values) };
    for four in fours {
        put(four.iter().rev().fold(0, |all, &value| all << width | u64::from(value)), 4 * width);
    }
    for &value in rest {
        put(value.into(), width);
    }
    out.truncate(start + length);
}

/// Appends the definition levels, which say which of the `rows` have a value.
pub(crate) fn levels(nulls: Option<&NullBuffer>, rows: usize, out: &mut Vec<u8>) {
    let mut run = Vec::new();
    match nulls {
        None => {
            varint((rows as u64) << 1, &mut run);
            run.push(1);
        }
        Some(nulls) => {
            varint((rows.div_ceil(8) as u64) << 1 | 1, &mut run);
            run.extend(nulls.inner().bit_chunks().iter_padded().flat_map(u64::to_le_bytes).take(rows.div_ceil(8)));
        }
    }
    out.extend((run.len() as u32).to_le_bytes());
    out.extend(run);
}

/// Appends bit-packed indices into a dictionary of `entries` values. Runs are left to the compression.
pub(crate) fn places(places: &[u32], entries: usize, out: &mut Vec<u8>) {
    let width = entries.max(2).next_power_of_two().ilog2();
    out.push(width as u8);
    if !places.is_empty() {
        varint((places.len().div_ceil(8) as u64) << 1 | 1, out);
        pack(places, places.len().next_multiple_of(8), width, out);
    }
}
