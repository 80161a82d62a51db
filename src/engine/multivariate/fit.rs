//! Fitting detectors in memory. Their columns are buffered whole, and then fitted group by group.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::ScalarBuffer;
use datafusion::common::{Result, exec_err};
use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::numeric::scalar::Bounds;
use datafusion_outliers_kernels::numeric::scan::{any, append_picked, bitmap};
use datafusion_outliers_kernels::stats::by_group::sort_by_group;
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, StatResult};
use datafusion_outliers_kernels::stats::profile::{Profile, ask};
use rayon::prelude::*;

use super::features::RawFeatures;
use super::prepare::{ColumnExtent, Prepared, Preprocessor, RawColumns, prepare};
use super::transform::{Detection, GroupModel, Threshold};
use crate::catalog::functions::Output;
use crate::catalog::settings::Settings;
use crate::engine::groups::{Groups, translate};
use crate::engine::spec::CallSpec;
use crate::methods::method::{Method, MethodKind};
use crate::methods::multivariate::dataset::Dataset;
use crate::methods::multivariate::detector::{
    CONTAMINATION, DefaultThreshold, Detector, InMemoryDataset, THRESHOLD, Train, Trained,
};
use crate::methods::multivariate::explain::Explainer;
use crate::methods::options::MIN_ROWS;

/// The buffered batches of one partition's feature columns.
#[derive(Default)]
pub(crate) struct FeatureBuffer {
    batches: Vec<Batch>,
    rows: usize,
}

struct Batch {
    columns: Vec<ArrayRef>,
    filter: Option<BooleanArray>,
    numbers: Option<ScalarBuffer<u32>>,
}

impl FeatureBuffer {
    pub(crate) fn add(
        &mut self,
        columns: Vec<ArrayRef>,
        filter: Option<BooleanArray>,
        numbers: Option<ScalarBuffer<u32>>,
    ) {
        self.rows += columns[0].len();
        self.batches.push(Batch { columns, filter, numbers });
    }
}

/// Estimates the bytes that a fit in memory needs for each row: its `f64` features, a method's copies, and its index.
pub(crate) fn bytes_per_row(columns: usize) -> usize {
    24 * columns + 48
}

/// Fits the calls in `specs`, which all use the `chosen` columns. Calls that differ only in their threshold or output
/// share a detector. `replays` means that the results will be applied only to the buffered rows.
pub(crate) fn fit(
    buffers: Vec<FeatureBuffer>,
    chosen: &[usize],
    groups: Option<&Groups>,
    specs: &[CallSpec],
    replays: bool,
    cancellation: &CancellationToken,
) -> Result<Vec<Detection>> {
    let count = buffers.iter().map(|buffer| buffer.rows).sum::<usize>();
    if count > u32::MAX as usize {
        return exec_err!(
            "{}: {count} rows are more than the {} that a detector can hold",
            specs[0].function.name,
            u32::MAX
        );
    }
    let batches = || buffers.iter().flat_map(|buffer| &buffer.batches);
    let all =
        RawFeatures::read(&specs[0].columns, count, |index| batches().map(move |batch| &batch.columns[chosen[index]]))?;
    let mut rows = all.usable_rows();
    let is_filtered = batches().any(|batch| batch.filter.is_some());
    if is_filtered {
        let passes: Vec<bool> =
            batches().flat_map(|batch| batch.filter.iter().flatten()).map(|passes| passes == Some(true)).collect();
        rows.retain(|&row| passes[row as usize]);
    }

    let fit_group = |positions: RawFeatures| fit_group(positions, specs, replays && !is_filtered, cancellation);
    let fitted: Vec<(Vec<u32>, GroupFit)> = match groups {
        None => {
            let positions = if rows.len() == count { all } else { all.select(&rows) };
            vec![(rows, fit_group(positions)?)]
        }
        Some(groups) => {
            let of_buffer = |(buffer, own): (&FeatureBuffer, &ScalarBuffer<u32>)| {
                buffer
                    .batches
                    .iter()
                    .flat_map(|batch| &batch.numbers)
                    .flat_map(|numbers| translate(numbers, own))
                    .collect::<Vec<_>>()
            };
            let of_row: Vec<u32> = buffers.iter().zip(&groups.of_partition).flat_map(of_buffer).collect();
            let (sorted, starts) = sort_by_group(
                &[(&rows, &rows.iter().map(|&row| of_row[row as usize]).collect::<Vec<_>>())],
                groups.count,
            );
            let members =
                (0..groups.count as u32).into_par_iter().with_max_len(16).map(|group| starts.of(group, &sorted));
            members.map(|rows| Ok((rows.to_vec(), fit_group(all.select(rows))?))).collect::<Result<_, Cancelled>>()?
        }
    };

    let training_scores = |call: usize| {
        let of_group = |fit: &GroupFit| Some(fit.get(call)?.as_ref()?.1.clone());
        let mut rest = match &fitted[..] {
            // A group's rows are in input order, so the scores of a group that has all rows can be used as they are.
            [(rows, fit)] if let Some(scores) = of_group(fit).filter(|_| rows.len() == count) => scores,
            _ => {
                let mut scores = vec![f64::NAN; count];
                for (rows, own) in fitted.iter().filter_map(|(rows, fit)| Some((rows, of_group(fit)?))) {
                    rows.iter().zip(&own).for_each(|(&row, &score)| scores[row as usize] = score);
                }
                scores.into()
            }
        };
        let of_partition = |buffer: &FeatureBuffer| {
            let own = rest.slice(0, buffer.rows);
            rest = rest.slice(buffer.rows, rest.len() - buffer.rows);
            own
        };
        buffers.iter().map(of_partition).collect::<Vec<_>>()
    };
    let detection = |(call, spec): (usize, &CallSpec)| Detection {
        spec: spec.clone(),
        models: fitted.iter().map(|(_, fit)| Some(fit.get(call)?.as_ref()?.0.clone())).collect(),
        training_scores: training_scores(call),
    };
    Ok(specs.iter().enumerate().map(detection).collect())
}

/// The model and the training scores of each call on one group, or `None` for a call that needs more rows. The vector
/// is empty for a group without rows.
pub(crate) type GroupFit = Vec<Option<(GroupModel, ScalarBuffer<f64>)>>;

/// Prepares and fits one group. `are_all` means that no other rows will be scored.
fn fit_group(
    positions: RawFeatures,
    specs: &[CallSpec],
    are_all: bool,
    cancellation: &CancellationToken,
) -> Result<GroupFit, Cancelled> {
    if positions.steps.len() == 0 {
        return Ok(Vec::new());
    }
    let extent = |_, values: &[f64]| ColumnExtent {
        has_missing: any(values, f64::is_nan),
        has_huge_values: any(values, ColumnExtent::is_huge),
    };
    let extents = positions.steps.each_column(extent);
    let mut rows = InMemoryColumns { positions, cancellation };
    let scores_others = !are_all || stores_a_model(specs);
    let Prepared { origins, profiles, preprocessor } =
        prepare(&mut rows, &specs[0].columns, &extents, scores_others, cancellation)?;
    let (mut training, encoders) =
        (InMemoryDataset::with_profiles(&rows.positions.steps, profiles, cancellation), preprocessor.encoders.clone());
    training.encoders = &encoders;
    fit_models(&training, Some(&training), &origins, preprocessor, specs, are_all)
}

pub(crate) fn stores_a_model(specs: &[CallSpec]) -> bool {
    specs.iter().any(|spec| spec.function.output == Output::Model)
}

struct InMemoryColumns<'a> {
    positions: RawFeatures,
    cancellation: &'a CancellationToken,
}

impl RawColumns for InMemoryColumns<'_> {
    type Error = Cancelled;

    fn compute<R: Send>(
        &mut self,
        wanted: &[bool],
        statistic: impl Fn(&mut dyn ColumnStats) -> StatResult<R> + Sync,
    ) -> Result<Vec<Option<R>>, Cancelled> {
        let of_column = |column: usize, values: &[f64]| match wanted[column] {
            false => Ok(None),
            true if !any(values, f64::is_nan) => ask(values, self.cancellation, &statistic).map(Some),
            true => {
                let mut present = Vec::new();
                append_picked(values, &bitmap(values, |value| !value.is_nan()), &mut present);
                ask(&present, self.cancellation, &statistic).map(Some)
            }
        };
        self.positions.steps.each_column(of_column).into_iter().collect()
    }

    fn set_origins(&mut self, origins: &[f64]) {
        self.positions.measure_from(origins);
    }

    fn preprocess(&mut self, preprocessor: &Preprocessor) -> Result<(), Cancelled> {
        preprocessor.apply(&mut self.positions.steps, self.cancellation)
    }

    fn sample_rows(&self, most: usize) -> Result<FeatureMatrix, Cancelled> {
        InMemoryDataset::with_profiles(&self.positions.steps, Vec::new(), self.cancellation).as_dataset().sample(most)
    }
}

/// Trains the model of each call on prepared `rows`. `held` is the same dataset, if it is in memory. `are_all` means
/// that no other rows will be scored.
pub(crate) fn fit_models(
    rows: &dyn Dataset,
    held: Option<&InMemoryDataset>,
    origins: &[f64],
    preprocessor: Preprocessor,
    specs: &[CallSpec],
    are_all: bool,
) -> Result<GroupFit, Cancelled> {
    let (origins, cancellation): (Arc<[f64]>, _) = (origins.into(), rows.cancellation());
    let (preprocessor, no_preprocessor) = (Arc::new(preprocessor), Arc::default());
    let mut fit: GroupFit = vec![None; specs.len()];
    for (first, spec) in specs.iter().enumerate() {
        let settings = spec.settings.for_scores();
        let is_due = fit[first].is_none() && rows.count() as u64 >= settings.whole(&MIN_ROWS);
        let Some(Method { kind: MethodKind::Detector { train, .. }, .. }) = settings.method.filter(|_| is_due) else {
            continue;
        };
        let Trained { detector, scores, default_threshold } = match train {
            Train::InPasses(train, _) => train(&settings, rows)?,
            Train::InMemory(train) => {
                train(&settings, held.unwrap_or_else(|| unreachable!("such a method is never fitted in passes")))?
            }
        };
        let (detector, scores): (Arc<dyn Detector>, ScalarBuffer<f64>) = (detector.into(), scores.into());
        for (call, spec) in specs.iter().enumerate().filter(|(_, spec)| spec.settings.for_scores() == settings) {
            let (output, mut scores) = (spec.function.output, scores.clone());
            let mut cut = match output {
                Output::Score => Threshold::Above(f64::INFINITY),
                // The clusters are computed now, so that the partitions do not each compute them.
                Output::Cluster => detector
                    .clusters(&FeatureMatrix { columns: vec![Vec::new(); origins.len()] }, cancellation)
                    .map(|_| Threshold::Above(f64::INFINITY))?,
                _ => cut(&spec.settings, &scores, default_threshold, rows)?,
            };
            // A detector that is no longer needed is dropped, because those of many small groups would take far more
            // memory than their rows.
            let is_spent = are_all && matches!(output, Output::Score | Output::Flag);
            if let Some(InMemoryDataset { points, .. }) =
                held.filter(|_| is_spent && matches!(cut, Threshold::ByDetector))
            {
                (scores, cut) = (
                    detector.judge(points, &scores, cancellation)?.into_iter().map(f64::from).collect(),
                    Threshold::Above(0.0),
                );
            }
            let examples = matches!(output, Output::Reason | Output::Model)
                .then(|| Explainer::fit(rows, detector.as_ref()))
                .transpose()?
                .map(Arc::new);
            let detector = (!is_spent).then(|| Arc::clone(&detector));
            let preprocessor = Arc::clone(if is_spent { &no_preprocessor } else { &preprocessor });
            let has_limits = !are_all || output == Output::Model;
            let limits = if has_limits { limits(&spec.settings, default_threshold, rows) } else { Vec::new() };
            fit[call] = Some((
                GroupModel { origins: Arc::clone(&origins), preprocessor, detector, examples, cut, limits },
                scores,
            ));
        }
    }
    Ok(fit)
}

/// Under `contamination`, returns limits that lie each column's whole range beyond its ends. A forest, ranks and
/// histograms score an absurd new value like the largest that they know, which need not be enough for a flag.
fn limits(settings: &Settings, default: DefaultThreshold, rows: &dyn Dataset) -> Vec<[f64; 2]> {
    let of_column = |&Profile { min, max, .. }: &Profile| {
        let margin = if max > min { max - min } else { max.abs().max(1.0) };
        [min - margin, max + margin]
    };
    let applies = matches!(default, DefaultThreshold::ByDetector) && settings.given(&CONTAMINATION).is_some();
    rows.profiles().iter().filter(|_| applies).map(of_column).collect()
}

fn cut(
    settings: &Settings,
    scores: &[f64],
    default: DefaultThreshold,
    rows: &dyn Dataset,
) -> Result<Threshold, Cancelled> {
    Ok(match (settings.given_number(&THRESHOLD), settings.given_number(&CONTAMINATION), default) {
        (Some(threshold), _, _) => Threshold::Above(threshold.float),
        (_, Some(share), _) => {
            let score = rows.quantile(scores, share.complement())?;
            // If ties at the highest score would leave nothing flagged, all of the tied rows are flagged.
            let all = rows.about_scores(scores, &|stats| {
                stats.moments(Bounds::ALL).map(|all| Bounds { lower: all.min, upper: all.max })
            })?;
            let is_inclusive = all.upper.float() <= score && all.lower.float() < score;
            if is_inclusive { Threshold::AtLeast(score) } else { Threshold::Above(score) }
        }
        (_, _, DefaultThreshold::Above(score)) => Threshold::Above(score),
        (_, _, DefaultThreshold::ByDetector) => Threshold::ByDetector,
    })
}
