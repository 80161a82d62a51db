//! Finds the seasons of a series: the day and the week by the clock, and others by autocorrelation.

use std::cell::RefCell;

use realfft::RealFftPlanner;

use super::robust::{clip, means_by, median, minus, moving_mean, winsorized};
use super::{DAY, Series, WEEK};

/// The test of a season compares two sets of cycles.
const MIN_CYCLES: f64 = 2.0;
/// With fewer weeks than this, one long outage can make the weekly season fail its test.
const FEW_WEEKS: f64 = 8.0;
/// A period that was searched for needs more cycles, since it had many chances.
const MIN_FOUND_CYCLES: usize = 4;
/// Two are enough for a day and a week in plain numbers.
const MAX_FOUND: usize = 2;
/// This resolves a day to the minute.
const MAX_PHASES: f64 = 1440.0;
/// The day holds the detail, so the week needs only half hours.
const MAX_WEEK_PHASES: f64 = 336.0;
/// Noise does not reach an autocorrelation of this over the square root of the rows.
const CHANCE: f64 = 4.0;

/// A pattern that repeats.
#[derive(Clone)]
pub struct Season {
    pub period: f64,
    /// Whether it follows the local clock, and so shifts when the clocks change.
    pub is_on_clock: bool,
    /// Whether it passed its test or was given, and is not merely a precaution.
    pub is_found: bool,
    /// A time in the middle of phase 0.
    pub origin: f64,
    /// What the season adds in each of its equally long phases.
    pub profile: Vec<f64>,
}

impl Season {
    fn new(period: f64, is_on_clock: bool, series: &Series, step: f64) -> Self {
        let most = if is_on_clock && period == WEEK { MAX_WEEK_PHASES } else { MAX_PHASES };
        let mut phases = clip((period / step).round_ties_even(), 1.0, most) as usize;
        // Regular rows lie in the middle of their phases. For irregular ones, a phase starts at midnight.
        let mut origin = if is_on_clock { series.clock_or_times()[0] } else { series.times[0] };
        if is_on_clock && step < DAY && !is_regular(&series.times, step) {
            phases -= if period == WEEK { phases % 7 } else { 0 };
            origin = period / phases as f64 / 2.0;
        }
        Self { period, is_on_clock, is_found: true, origin, profile: vec![0.0; phases] }
    }

    /// Returns each row's phase, counted through `cycles` cycles before it starts again.
    pub(super) fn phases(&self, series: &Series, cycles: usize) -> Vec<usize> {
        let (times, count) =
            (if self.is_on_clock { series.clock_or_times() } else { &series.times }, self.profile.len());
        let slot = |time: &f64| ((time - self.origin) / self.period * count as f64 + 0.5).floor() as i64;
        times.iter().map(|time| slot(time).rem_euclid((cycles * count) as i64) as usize).collect()
    }

    /// Returns the values without this season, if its odd and its even cycles predict each other.
    fn removed_from(&self, series: &Series, values: &[f64], step: f64) -> Option<Vec<f64>> {
        /// The share of the variance that a season must explain in the cycles that it has not seen.
        const MIN_GAIN: f64 = 0.02;
        let (count, width) = (self.profile.len(), ((self.period / step).round_ties_even() as usize).max(2));
        let residuals = minus(values, &moving_mean(values.iter().copied(), width.min(values.len())));
        let phases = self.phases(series, 2);
        let rows = || phases.iter().copied().zip(residuals.iter().copied());
        let mut of_other = means_by(rows(), 2 * count);
        of_other.rotate_left(count);
        let left: f64 = rows().map(|(phase, residual)| (residual - of_other[phase]).powi(2)).sum();
        let all: f64 = residuals.iter().map(|residual| residual * residual).sum();
        (left < (1.0 - MIN_GAIN - CHANCE / values.len() as f64) * all).then(|| {
            let in_cycle = |phase: usize| phase.checked_sub(count).unwrap_or(phase);
            let means = means_by(rows().map(|(phase, residual)| (in_cycle(phase), residual)), count);
            values.iter().zip(&phases).map(|(value, &phase)| value - means[in_cycle(phase)]).collect()
        })
    }
}

/// Returns whether at least a quarter of the steps are within a tenth of the usual one. Random times have about 7%.
fn is_regular(times: &[f64], step: f64) -> bool {
    4 * times.windows(2).filter(|pair| ((pair[1] - pair[0]) / step - 1.0).abs() < 0.1).count() + 1 >= times.len()
}

/// Returns the seasons, with empty profiles. Also returns the length of a cycle that is not the clock's, if the series has
/// no other season before it. Such a cycle need not keep time, and then it is no season.
pub(super) fn find(series: &Series, step: f64, period: Option<f64>) -> (Vec<Season>, Option<f64>) {
    /// A period this near to a known one is only what is left of it.
    const SAME_PERIOD: f64 = 0.1;
    let (span, has_clock) = (series.times[series.len() - 1] - series.times[0] + step, series.clock.is_some());
    if let Some(period) = period {
        let season = Season::new(period, has_clock && (period % DAY == 0.0 || DAY % period == 0.0), series, step);
        let (phases, cycle) = (season.profile.len(), (!season.is_on_clock).then_some(period));
        let can_be_fitted = phases > 1 && series.len() >= 2 * phases && span >= 2.0 * period;
        return (Vec::from_iter(can_be_fitted.then_some(season)), cycle);
    }
    let center = median(series.values.iter().copied());
    let mut rest: Vec<f64> = winsorized(&series.values).into_iter().map(|value| value - center).collect();
    let (mut seasons, mut cycle) = (Vec::<Season>::new(), None);
    for period in [DAY, WEEK].into_iter().filter(|period| has_clock && span >= MIN_CYCLES * period) {
        let season = Season::new(period, true, series, step);
        if season.profile.len() > 1
            && let Some(without) = season.removed_from(series, &rest, step)
        {
            rest = without;
            seasons.push(season);
        }
    }
    if matches!(&seasons[..], [only] if only.period == DAY) && (MIN_CYCLES..FEW_WEEKS).contains(&(span / WEEK)) {
        // A level for each weekday costs little, even if there is no weekly season.
        seasons.push(Season {
            period: WEEK,
            is_on_clock: true,
            is_found: false,
            origin: DAY / 2.0,
            profile: vec![0.0; 7],
        });
    }
    for _ in 0..MAX_FOUND {
        let is_new = |period: &f64| seasons.iter().all(|known| (period / known.period - 1.0).abs() >= SAME_PERIOD);
        let Some(period) = strongest_period(&series.times, &rest, step).filter(is_new) else { break };
        cycle = cycle.or(seasons.is_empty().then_some(period));
        let season = Season::new(period, false, series, step);
        let Some(without) = season.removed_from(series, &rest, step) else { break };
        rest = without;
        seasons.push(season);
    }
    (seasons, cycle)
}

fn strongest_period(times: &[f64], values: &[f64], step: f64) -> Option<f64> {
    /// These bound the grid of evenly spaced slots, where gaps or the series are long.
    const MAX_SLOTS_PER_ROW: usize = 4;
    const MAX_SLOTS: usize = 1 << 20;
    /// A heartbeat of uneven pace reaches only about 0.2.
    const MIN_CORRELATION: f64 = 0.1;
    /// The first peak that is this near to the best is the period. Later ones are its multiples.
    const NEAR_BEST: f64 = 0.9;
    let slots = times.iter().map(|time| ((time - times[0]) / step).round_ties_even() as usize);
    let slots: Vec<usize> = slots.take_while(|&slot| slot < MAX_SLOTS.min(MAX_SLOTS_PER_ROW * times.len())).collect();
    let size = slots.last()? + 1;
    let longest = Some(size.min(times.len()) / MIN_FOUND_CYCLES).filter(|&longest| longest >= 3)?;
    let detrended = minus(values, &moving_mean(values.iter().copied(), longest));
    let correlations = autocorrelations(means_by(slots.into_iter().zip(detrended), size))?;
    // A peak's height is measured from 0, or from the lowest point before it if that is higher.
    let mut lowest = correlations[0];
    let height = |around: &[f64]| {
        lowest = lowest.min(around[0]).min(around[1]);
        if around[1] > around[0] && around[1] >= around[2] { around[1].min(around[1] - lowest) } else { 0.0 }
    };
    let heights: Vec<f64> = correlations[1..longest + 2].windows(3).map(height).collect();
    let best = heights.iter().copied().fold(0.0, f64::max);
    (best >= MIN_CORRELATION.max(CHANCE / (times.len() as f64).sqrt())).then_some(())?;
    let lag = 2 + heights.iter().position(|&height| height >= NEAR_BEST * best)?;
    Some(refined(lag as f64, &correlations, best / 3.0).max(2.0) * step)
}

/// Refines a lag on the peaks that are 1, 2, 4 and more cycles away, for as long as they reach `least`.
fn refined(mut lag: f64, correlations: &[f64], least: f64) -> f64 {
    // Long lags have fewer pairs, which would pull their peaks inwards.
    let count = correlations.len() as f64;
    let correlations =
        Vec::from_iter(correlations.iter().enumerate().map(|(lag, own)| own * count / (count - lag as f64)));
    let mut cycles = 1.0;
    while (cycles + 1.0) * lag < 0.75 * count {
        let (middle, reach) = ((cycles * lag).round_ties_even() as usize, ((lag / 4.0) as usize).max(1));
        let near = middle.saturating_sub(reach).max(1)..(middle + reach + 1).min(correlations.len() - 1);
        let peak = near.rev().max_by(|&a, &b| correlations[a].total_cmp(&correlations[b]));
        let Some(peak) = peak.filter(|&peak| correlations[peak] >= least) else { break };
        let [before, top, after] = [peak - 1, peak, peak + 1].map(|index| correlations[index]);
        let bend = before - 2.0 * top + after;
        let vertex = if bend < 0.0 { clip((before - after) / (2.0 * bend), -0.5, 0.5) } else { 0.0 };
        (lag, cycles) = ((peak as f64 + vertex) / cycles, 2.0 * cycles);
    }
    // A whole number of steps is preferred, if the last peak cannot tell the difference.
    let whole = lag.round_ties_even();
    if (lag - whole).abs() * cycles / 2.0 < 0.5 { whole } else { lag }
}

/// Returns the autocorrelation at each lag, or `None` if all values are 0.
fn autocorrelations(mut values: Vec<f64>) -> Option<Vec<f64>> {
    thread_local! {
        /// Planning takes longer than a transform, and series tend to have the same length.
        static PLANNER: RefCell<RealFftPlanner<f64>> = RefCell::new(RealFftPlanner::new());
    }
    let (count, padded) = (values.len(), (2 * values.len()).next_power_of_two());
    let (forward, inverse) =
        PLANNER.with_borrow_mut(|planner| (planner.plan_fft_forward(padded), planner.plan_fft_inverse(padded)));
    values.resize(padded, 0.0);
    let mut spectrum = forward.make_output_vec();
    forward.process(&mut values, &mut spectrum).ok()?;
    spectrum.iter_mut().for_each(|bin| *bin = bin.norm_sqr().into());
    inverse.process(&mut spectrum, &mut values).ok()?;
    let variance = Some(values[0]).filter(|&variance| variance > 0.0)?;
    Some(values[..count].iter().map(|covariance| covariance / variance).collect())
}
