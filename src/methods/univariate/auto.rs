//! The rule that tells an error from a long tail.
//!
//! It walks outward from the median, on each side by itself, through the values that have a quarter, an eighth, a
//! sixteenth and so on of the column beyond them. In the usual distributions, even those with heavy tails, each of
//! these steps is about as long as those before it. So the walk ends at a step that is many times longer, and the fence
//! stands at the farthest point that an ordinary step could have reached.

use arrow::datatypes::i256;
use datafusion_outliers_kernels::numeric::scalar::{Bounds, Scalar};
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, StatResult};

use super::noise::noise_around;
use super::rule::{Fit, Needs, Scale};
use crate::methods::method::{Method, MethodKind, nothing_to_check};
use crate::methods::options::{Allowed, OptionSpec, Setting};
use crate::methods::values::OptionValues;

pub(crate) static METHOD: Method = Method {
    name: "auto",
    outlier_is: "that stands apart from where the column's own tail leads",
    options: &[&GAP],
    check: nothing_to_check,
    kind: MethodKind::Rule { needs: Needs::Values, fit, framed: None },
};

static GAP: OptionSpec = OptionSpec {
    name: "gap",
    about: "How many of the tail's usual steps a gap must span to set the values beyond it apart",
    allowed: Allowed::POSITIVE,
    default: Setting::number(9, 0),
};

/// The steps to a quarter, an eighth and a sixteenth are always taken. What lies beyond a gap is therefore at most a
/// sixteenth of the column, and a larger cluster is a second hump.
const SURE_STEPS: usize = 3;
/// The usual step is the median of this many of the latest ones, so that one long step does not excuse the next.
const RECENT_STEPS: usize = 5;
/// With fewer values, the walk has too few steps to rely on, and it uses the step for heaped columns as well.
const FEW_VALUES: u64 = 32;
/// With this many values, none of them negative, and a short lower tail, a column is taken never to be negative.
const VALUES_TO_RULE_OUT_NEGATIVES: u64 = 100;
/// A tail is short if it ends within this many times the distance of its sixteenth. A normal one of 100 values reaches 1.6.
const MAX_SHORT_TAIL: f64 = 1.5;
/// Negative values can be errors only if there are this many positive ones for each.
const POSITIVES_PER_NEGATIVE: u64 = 16;

fn fit(settings: &OptionValues, stats: &mut dyn ColumnStats) -> StatResult<Option<Fit>> {
    let (count, depths) = (stats.count(), depths(stats.count()));
    let (lower_ranks, upper_ranks) = (depths.iter().rev().copied(), depths.iter().map(|depth| count - 1 - depth));
    let ranks: Vec<u64> = lower_ranks.chain([(count - 1) / 2, count / 2]).chain(upper_ranks).collect();
    let values = stats.ranked_all(&ranks)?;
    let (lower, upper) = (&values[..depths.len()], &values[depths.len() + 2..]);
    let median = values[depths.len()].midpoint(values[depths.len() + 1]);
    let below: Vec<f64> = lower.iter().rev().map(|&value| (median - value).float()).collect();
    let above: Vec<f64> = upper.iter().map(|&value| (value - median).float()).collect();

    let is_heaped = below[0].min(above[0]) <= noise_around(median);
    let least_step = if is_heaped || count < FEW_VALUES { step_off_the_heap(stats, median)? } else { 0.0 };
    let [down, up] =
        [&below, &above].map(|distances| walk(&depths, distances, least_step, settings.number(&GAP).float));
    let mut fences = Bounds { lower: median - Scalar::Float(down), upper: median + Scalar::Float(up) };
    let (zero, sixteenth) = (zero_of(stats), below[SURE_STEPS - 1]);
    let stops_at_zero = match lower[0] < zero {
        _ if fences.lower >= zero || lower[depths.len() - SURE_STEPS] < zero => false,
        true => negatives_stand_apart(stats, fences.lower)?,
        false => count >= VALUES_TO_RULE_OUT_NEGATIVES && below[depths.len() - 1] <= MAX_SHORT_TAIL * sixteenth,
    };
    if stops_at_zero {
        fences.lower = zero;
    }
    // A value on a fence scores 1. In a column that is mostly 0, the lower fence is the median and gives no scale.
    let down = Some((median - fences.lower).float()).filter(|&distance| distance > 0.0).unwrap_or(up);
    Ok(Some(Fit { fences, scale: Some(Scale::beyond(Bounds { lower: median, upper: median }, [down, up])) }))
}

/// Returns 0 in the column's own arithmetic, in which the next value below it is meaningful.
fn zero_of(stats: &dyn ColumnStats) -> Scalar {
    if stats.is_exact() { Scalar::whole(i256::ZERO) } else { Scalar::ZERO }
}

/// Returns how many values lie beyond each point of the walk: a quarter of them, an eighth, and so on down to none.
fn depths(count: u64) -> Vec<u64> {
    let halvings = (u64::BITS - (count - 1).leading_zeros()).max(SURE_STEPS as u32 + 1);
    (2..=halvings).map(|halving| count.div_ceil(1 << halving).min((count - 1) / 2)).chain([0]).collect()
}

/// Returns the fence's distance from the median. `distances` are those of the values at `depths`.
fn walk(depths: &[u64], distances: &[f64], least_step: f64, gap: f64) -> f64 {
    let (mut steps, mut position, mut fence) = (Vec::new(), 0.0, 0.0);
    for (index, &distance) in distances.iter().enumerate() {
        // In a small column, several points of the walk are one value.
        if index > 0 && depths[index] == depths[index - 1] {
            continue;
        }
        if index >= SURE_STEPS && distance > fence {
            break;
        }
        steps.push(distance - position);
        position = distance;
        let mut recent = steps[steps.len().saturating_sub(RECENT_STEPS)..].to_vec();
        recent.sort_by(f64::total_cmp);
        // Steps vanish where a column has a limit or repeats a value, so a gap must also double the distance so far.
        fence = position + position.max(gap * recent[recent.len() / 2].max(least_step));
    }
    fence
}

/// Returns a step for a column whose steps are 0 because many values equal the median. It is the first quartile of the
/// other values' distances, since most of those few may be errors.
fn step_off_the_heap(stats: &mut dyn ColumnStats, median: Scalar) -> StatResult<f64> {
    let noise = noise_around(median);
    let heap = stats.count_in(Bounds::around(median, noise))?;
    let Some(others) = (stats.count() - heap).checked_sub(1) else { return Ok(noise) };
    let step = stats.ranked_distances(median, &[heap + others / 4])?[0].float();
    // If there is no other value but a marker such as 9999, the size of the usual value is the only scale.
    let has_one_value = heap >= stats.count() - stats.count().div_ceil(16) && median != Scalar::ZERO;
    Ok(if has_one_value { step.min(4.0 * median.float().abs()) } else { step })
}

/// Returns whether the negative values from `fence` up are few, and farther from the positive ones than the lower tail
/// leads. Those below the fence, such as a marker of -999, say nothing about the others.
fn negatives_stand_apart(stats: &mut dyn ColumnStats, fence: Scalar) -> StatResult<bool> {
    let zero = zero_of(stats);
    let spans = [Bounds::below(fence), Bounds::below(zero), Bounds::above(zero)];
    let [far, negatives, positives] = spans.map(|span| stats.count_in(span));
    let (far, positives) = (far?, positives?);
    let (count, negatives) = (stats.count() - far, negatives? - far);
    if negatives == 0 || negatives * POSITIVES_PER_NEGATIVE > positives {
        return Ok(false);
    }
    // Each rank is about four times the one before, so a tail that passes through zero takes two equal strides. The
    // last rank is never that of a zero, or a stride could be empty.
    let inner = (8 * negatives + 16).min(count / 2).max(count - positives).max(2 * negatives);
    let values = stats.ranked(&[(negatives - 1) / 2, 2 * negatives, inner].map(|rank| far + rank))?;
    // The fewer the negative values are, the more their stride varies by chance.
    let longest = 2.0 + 6.0 / (negatives as f64).sqrt();
    Ok((values[1] - values[0]).float() > longest * (values[2] - values[1]).float())
}
