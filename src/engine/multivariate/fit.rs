//! The columns that detectors learn from: kept whole, then fitted group by group.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::ScalarBuffer;
use datafusion::common::{Result, exec_err};
use datafusion_outliers_kernels::cancel::{Stop, Stopped};
use datafusion_outliers_kernels::features::Points;
use datafusion_outliers_kernels::numeric::scalar::Span;
use datafusion_outliers_kernels::numeric::scan::{any, append_picked, bitmap};
use datafusion_outliers_kernels::stats::by_group::sort_by_group;
use datafusion_outliers_kernels::stats::column_stats::{Asked, Facts};
use datafusion_outliers_kernels::stats::profile::ask;
use rayon::prelude::*;

use super::features::Positions;
use super::prepare::{ColumnExtent, Prepared, RawColumns, prepare};
use super::transform::{Cut, Detection, GroupModel, fill_missing};
use crate::catalog::functions::Output;
use crate::catalog::settings::Settings;
use crate::engine::groups::{Groups, translate};
use crate::engine::spec::Spec;
use crate::methods::method::{Kind, Method};
use crate::methods::multivariate::dataset::Population;
use crate::methods::multivariate::detector::{
    CONTAMINATION, DefaultCut, Detector, THRESHOLD, Train, Trained, Training,
};
use crate::methods::multivariate::explain::Examples;
use crate::methods::options::MIN_ROWS;

/// One partition's batches.
#[derive(Default)]
pub struct Sheet {
    batches: Vec<Batch>,
    rows: usize,
}

struct Batch {
    columns: Vec<ArrayRef>,
    filter: Option<BooleanArray>,
    numbers: Option<ScalarBuffer<u32>>,
}

impl Sheet {
    pub fn add(&mut self, columns: Vec<ArrayRef>, filter: Option<BooleanArray>, numbers: Option<ScalarBuffer<u32>>) {
        self.rows += columns[0].len();
        self.batches.push(Batch { columns, filter, numbers });
    }
}

/// Roughly what a fit in memory needs: the columns as doubles, a method's own copies, and its index.
pub fn bytes_a_row(columns: usize) -> usize {
    24 * columns + 48
}

/// Fits calls on the `chosen` of their columns, which are the same for all. Those that differ only in
/// what they flag or give share a detector. With `replays`, they will be applied to no other rows.
pub fn fit(
    sheets: Vec<Sheet>,
    chosen: &[usize],
    groups: Option<&Groups>,
    specs: &[Spec],
    replays: bool,
    stop: &Stop,
) -> Result<Vec<Detection>> {
    let count = sheets.iter().map(|sheet| sheet.rows).sum::<usize>();
    if count > u32::MAX as usize {
        return exec_err!(
            "{}: {count} rows are more than the {} that a detector can hold",
            specs[0].function.name,
            u32::MAX
        );
    }
    let batches = || sheets.iter().flat_map(|sheet| &sheet.batches);
    let all =
        Positions::read(&specs[0].columns, count, |place| batches().map(move |batch| &batch.columns[chosen[place]]))?;
    let mut rows = all.usable_rows();
    let is_filtered = batches().any(|batch| batch.filter.is_some());
    if is_filtered {
        let passes: Vec<bool> =
            batches().flat_map(|batch| batch.filter.iter().flatten()).map(|passes| passes == Some(true)).collect();
        rows.retain(|&row| passes[row as usize]);
    }

    let fit_group = |positions: Positions| fit_group(positions, specs, replays && !is_filtered, stop);
    let fitted: Vec<(Vec<u32>, GroupFit)> = match groups {
        None => {
            let positions = if rows.len() == count { all } else { all.select(&rows) };
            vec![(rows, fit_group(positions)?)]
        }
        Some(groups) => {
            let of_sheet = |(sheet, own): (&Sheet, &ScalarBuffer<u32>)| {
                sheet
                    .batches
                    .iter()
                    .flat_map(|batch| &batch.numbers)
                    .flat_map(|numbers| translate(numbers, own))
                    .collect::<Vec<_>>()
            };
            let of_row: Vec<u32> = sheets.iter().zip(&groups.of_partition).flat_map(of_sheet).collect();
            let (sorted, starts) = sort_by_group(
                &[(&rows, &rows.iter().map(|&row| of_row[row as usize]).collect::<Vec<_>>())],
                groups.count,
            );
            let members =
                (0..groups.count as u32).into_par_iter().with_max_len(16).map(|group| starts.of(group, &sorted));
            members.map(|rows| Ok((rows.to_vec(), fit_group(all.select(rows))?))).collect::<Result<_, Stopped>>()?
        }
    };

    let known_scores = |call: usize| {
        let of_group = |fit: &GroupFit| Some(fit.get(call)?.as_ref()?.1.clone());
        let mut rest = match &fitted[..] {
            // A group has its rows in the order of the input.
            [(rows, fit)] if let Some(scores) = of_group(fit).filter(|_| rows.len() == count) => scores,
            _ => {
                let mut scores = vec![f64::NAN; count];
                for (rows, own) in fitted.iter().filter_map(|(rows, fit)| Some((rows, of_group(fit)?))) {
                    rows.iter().zip(&own).for_each(|(&row, &score)| scores[row as usize] = score);
                }
                scores.into()
            }
        };
        let of_partition = |sheet: &Sheet| {
            let own = rest.slice(0, sheet.rows);
            rest = rest.slice(sheet.rows, rest.len() - sheet.rows);
            own
        };
        sheets.iter().map(of_partition).collect::<Vec<_>>()
    };
    let detection = |(call, spec): (usize, &Spec)| Detection {
        spec: spec.clone(),
        models: fitted.iter().map(|(_, fit)| Some(fit.get(call)?.as_ref()?.0.clone())).collect(),
        known_scores: known_scores(call),
    };
    Ok(specs.iter().enumerate().map(detection).collect())
}

/// For each call that has enough rows, its model and the rows' scores. Empty for a group without rows.
pub type GroupFit = Vec<Option<(GroupModel, ScalarBuffer<f64>)>>;

/// With `are_all`, no other rows will be scored.
fn fit_group(positions: Positions, specs: &[Spec], are_all: bool, stop: &Stop) -> Result<GroupFit, Stopped> {
    if positions.steps.len() == 0 {
        return Ok(Vec::new());
    }
    let extent = |_, values: &[f64]| ColumnExtent {
        has_missing: any(values, f64::is_nan),
        has_huge_values: any(values, ColumnExtent::is_huge),
    };
    let extents = positions.steps.each_column(extent);
    let mut rows = InMemoryColumns { positions, stop };
    let Prepared { origins, profiles } = prepare(&mut rows, &specs[0].columns, &extents)?;
    let training = Training::with_profiles(&rows.positions.steps, profiles, stop);
    fit_models(&training, Some(&training), &origins, specs, are_all)
}

struct InMemoryColumns<'a> {
    positions: Positions,
    stop: &'a Stop,
}

impl RawColumns for InMemoryColumns<'_> {
    type Error = Stopped;

    fn compute<R: Send>(
        &mut self,
        wanted: &[bool],
        statistic: impl Fn(&mut dyn Facts) -> Asked<R> + Sync,
    ) -> Result<Vec<Option<R>>, Stopped> {
        let of_column = |column: usize, values: &[f64]| match wanted[column] {
            false => Ok(None),
            true if !any(values, f64::is_nan) => ask(values, self.stop, &statistic).map(Some),
            true => {
                let mut present = Vec::new();
                append_picked(values, &bitmap(values, |value| !value.is_nan()), &mut present);
                ask(&present, self.stop, &statistic).map(Some)
            }
        };
        self.positions.steps.each_column(of_column).into_iter().collect()
    }

    fn set_origins(&mut self, origins: &[f64]) {
        self.positions.measure_from(origins);
    }

    fn set_fills(&mut self, fills: &[f64]) {
        fill_missing(&mut self.positions.steps, fills);
    }
}

/// `held` has the same `rows`, if they are in memory.
pub fn fit_models(
    rows: &dyn Population,
    held: Option<&Training>,
    origins: &[f64],
    specs: &[Spec],
    are_all: bool,
) -> Result<GroupFit, Stopped> {
    let (origins, stop): (Arc<[f64]>, _) = (origins.into(), rows.stop());
    let medians: Arc<[f64]> = rows.profiles().iter().map(|profile| profile.median).collect();
    let mut fit: GroupFit = vec![None; specs.len()];
    for (first, spec) in specs.iter().enumerate() {
        let settings = spec.settings.for_scores();
        let is_due = fit[first].is_none() && rows.count() as u64 >= settings.whole(&MIN_ROWS);
        let Some(Method { kind: Kind::Detector { train, .. }, .. }) = settings.method.filter(|_| is_due) else {
            continue;
        };
        let Trained { detector, scores, default_cut } = match train {
            Train::InPasses(train, _) => train(&settings, rows)?,
            Train::Held(train) => {
                train(&settings, held.unwrap_or_else(|| unreachable!("such a job is never fitted in passes")))?
            }
        };
        let (detector, scores): (Arc<dyn Detector>, ScalarBuffer<f64>) = (detector.into(), scores.into());
        for (call, spec) in specs.iter().enumerate().filter(|(_, spec)| spec.settings.for_scores() == settings) {
            let (output, mut scores) = (spec.function.output, scores.clone());
            let mut cut = match output {
                Output::Score => Cut::Above(f64::INFINITY),
                // Found now, so that partitions do not each look for them.
                Output::Cluster => detector
                    .clusters(&Points { columns: vec![Vec::new(); medians.len()] }, stop)
                    .map(|_| Cut::Above(f64::INFINITY))?,
                _ => cut(&spec.settings, &scores, default_cut, rows)?,
            };
            // Many small groups' detectors would take far more memory than their rows.
            let is_spent = are_all && matches!(output, Output::Score | Output::Flag);
            if let Some(Training { points, .. }) = held.filter(|_| is_spent && matches!(cut, Cut::Judged)) {
                (scores, cut) =
                    (detector.judge(points, &scores, stop)?.into_iter().map(f64::from).collect(), Cut::Above(0.0));
            }
            let examples = matches!(output, Output::Reason | Output::Model)
                .then(|| Examples::new(rows, detector.as_ref()))
                .transpose()?
                .map(Arc::new);
            let detector = (!is_spent).then(|| Arc::clone(&detector));
            fit[call] = Some((
                GroupModel { origins: Arc::clone(&origins), medians: Arc::clone(&medians), detector, examples, cut },
                scores,
            ));
        }
    }
    Ok(fit)
}

fn cut(settings: &Settings, scores: &[f64], default: DefaultCut, rows: &dyn Population) -> Result<Cut, Stopped> {
    Ok(match (settings.given_number(&THRESHOLD), settings.given_number(&CONTAMINATION), default) {
        (Some(threshold), _, _) => Cut::Above(threshold.float),
        (_, Some(share), _) => {
            let score = rows.quantile(scores, share.complement())?;
            // Where ties at the top would leave nothing flagged, they all are.
            let all = rows.about_scores(scores, &|facts| {
                facts.moments(Span::ALL).map(|all| Span { lower: all.min, upper: all.max })
            })?;
            let is_inclusive = all.upper.float() <= score && all.lower.float() < score;
            if is_inclusive { Cut::AtLeast(score) } else { Cut::Above(score) }
        }
        (_, _, DefaultCut::Above(score)) => Cut::Above(score),
        (_, _, DefaultCut::Judged) => Cut::Judged,
    })
}
