//! The encodings of a page's values, as the Parquet format defines them.

use arrow::buffer::NullBuffer;

use crate::stats::kernels::vectorised;

const DELTAS_A_BLOCK: usize = 128;
const DELTAS_A_MINIBLOCK: usize = 32;

fn varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn signed_varint(number: i64, out: &mut Vec<u8>) {
    varint(((number << 1) ^ (number >> 63)) as u64, out);
}

/// Appends `count` values of `width` bits, the lowest bit first. Those that `values` lacks are 0.
#[inline(always)]
fn pack<T: Copy + Into<u64>>(values: &[T], count: usize, width: u32, out: &mut Vec<u8>) {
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
        put(four.iter().rev().fold(0, |all, &value| all << width | value.into()), 4 * width);
    }
    for &value in rest {
        if width > 56 {
            put(value.into() & 0xffff_ffff, 32);
            put(value.into() >> 32, width - 32);
        } else {
            put(value.into(), width);
        }
    }
    out.truncate(start + length);
}

/// Which of `rows` have a value.
pub fn levels(nulls: Option<&NullBuffer>, rows: usize, out: &mut Vec<u8>) {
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

/// Places in a dictionary of `entries`. Runs are left to the compression.
pub fn places(places: &[u32], entries: usize, out: &mut Vec<u8>) {
    let width = entries.max(2).next_power_of_two().ilog2();
    out.push(width as u8);
    if !places.is_empty() {
        varint((places.len().div_ceil(8) as u64) << 1 | 1, out);
        pack(places, places.len().next_multiple_of(8), width, out);
    }
}

/// `DELTA_BINARY_PACKED`. `minus` wraps around as the values' own type does.
pub fn deltas<T: Copy + Into<i64>>(values: &[T], minus: impl Fn(T, T) -> T + Copy, out: &mut Vec<u8>) {
    [DELTAS_A_BLOCK, DELTAS_A_BLOCK / DELTAS_A_MINIBLOCK, values.len()]
        .into_iter()
        .for_each(|number| varint(number as u64, out));
    signed_varint(values.first().map_or(0, |&first| first.into()), out);
    vectorised(
        #[inline(always)]
        || {
            for (before, after) in
                values.chunks(DELTAS_A_BLOCK).zip(values.get(1..).unwrap_or_default().chunks(DELTAS_A_BLOCK))
            {
                let deltas = || before.iter().zip(after).map(move |(&before, &after)| minus(after, before).into());
                let (least, mut excesses) = (deltas().fold(i64::MAX, i64::min), [0; DELTAS_A_BLOCK]);
                excesses
                    .iter_mut()
                    .zip(deltas())
                    .for_each(|(excess, delta)| *excess = delta.wrapping_sub(least) as u64);
                let miniblocks = excesses.as_chunks::<DELTAS_A_MINIBLOCK>().0;
                let width = |miniblock: &[u64; DELTAS_A_MINIBLOCK]| {
                    64 - miniblock.iter().fold(0, |all, excess| all | excess).leading_zeros()
                };
                signed_varint(least, out);
                out.extend(miniblocks.iter().map(|miniblock| width(miniblock) as u8));
                for miniblock in miniblocks.iter().filter(|miniblock| width(miniblock) > 0) {
                    pack(miniblock, DELTAS_A_MINIBLOCK, width(miniblock), out);
                }
            }
        },
    );
}

/// `BYTE_STREAM_SPLIT`: every value's first byte, then every second byte, and so on.
pub fn streams<T: Copy + Into<i64>>(values: &[T], out: &mut Vec<u8>) {
    for byte in 0..size_of::<T>() {
        let start = out.len();
        out.resize(start + values.len(), 0);
        let stream = &mut out[start..];
        vectorised(
            #[inline(always)]
            move || stream.iter_mut().zip(values).for_each(|(slot, &value)| *slot = (value.into() >> (8 * byte)) as u8),
        );
    }
}
