//! Runs plain loops with the widest vector instructions that the processor has.

use multiversion::multiversion;

/// Runs `kernel` compiled for the widest vector instructions that this processor has.
/// Only what is inlined into it gains, so mark the closure `#[inline(always)]`.
#[multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512dq+avx512vl+bmi1+bmi2+popcnt",
    "x86_64+avx2+fma+bmi1+bmi2+popcnt"
))]
pub fn vectorised<R, F: FnOnce() -> R>(kernel: F) -> R {
    kernel()
}

/// Returns whether the processor has AVX-512, whose registers hold four times as many values as those of AVX2.
pub fn has_avx512() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::is_x86_feature_detected!("avx512f");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

const LANES: usize = 16;

/// Folds `values` into an independent pair of accumulators for each SIMD lane, because a loop with a single float
/// accumulator cannot be vectorised. The caller combines the lanes.
pub fn fold_lanes<T: Copy, A: Copy>(
    values: &[T],
    start: (A, A),
    step: impl Fn((A, A), T) -> (A, A) + Copy,
) -> ([A; LANES], [A; LANES]) {
    let (blocks, rest) = values.as_chunks::<LANES>();
    let (mut first, mut second) = vectorised(
        #[inline(always)]
        move || {
            let (mut first, mut second) = ([start.0; LANES], [start.1; LANES]);
            for block in blocks {
                for lane in 0..LANES {
                    (first[lane], second[lane]) = step((first[lane], second[lane]), block[lane]);
                }
            }
            (first, second)
        },
    );
    for (lane, &value) in rest.iter().enumerate() {
        (first[lane], second[lane]) = step((first[lane], second[lane]), value);
    }
    (first, second)
}
