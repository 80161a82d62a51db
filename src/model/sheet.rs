//! The columns that detectors learn from: kept whole, then fitted group by group.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::ScalarBuffer;
use datafusion::common::{Result, exec_err};
use rayon::prelude::*;

use super::detect::{Cut, Detection, GroupModel, fill_missing, usable_rows};
use super::groups::{Groups, translate};
use super::job::place_of;
use super::spec::Spec;
use crate::methods::detector::{CONTAMINATION, DefaultCut, Detector, THRESHOLD, Training};
use crate::methods::functions::Output;
use crate::methods::options::MIN_ROWS;
use crate::methods::settings::Settings;
use crate::methods::{Kind, Method};
use crate::stats::by_group::sort_by_group;

use crate::stats::points::Points;
use crate::stats::profile::{ask, quantile};
use crate::stats::stop::{Stop, Stopped};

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

    /// Roughly the bytes that the fit will need: the columns as doubles, a method's own copies, and its index.
    pub fn size(&self) -> usize {
        self.rows * self.batches.first().map_or(0, |batch| 24 * batch.columns.len() + 48)
    }
}

/// Fits calls that have the same columns. Those that differ only in what they flag or give share a detector.
pub fn fit(sheets: Vec<Sheet>, groups: Option<&Groups>, specs: &[&Spec], stop: &Stop) -> Result<Vec<Detection>> {
    let (columns, count) = (&specs[0].columns, sheets.iter().map(|sheet| sheet.rows).sum::<usize>());
    if count > u32::MAX as usize {
        return exec_err!(
            "{}: {count} rows are more than the {} that a detector can hold",
            specs[0].function.name,
            u32::MAX
        );
    }
    let batches = || sheets.iter().flat_map(|sheet| &sheet.batches);
    let read = |place: usize| {
        let (kind, mut values) = (&columns[place].kind, Vec::with_capacity(count));
        let origin = kind.origin(batches().map(|batch| &batch.columns[place]))?;
        batches().try_for_each(|batch| kind.append_positions(&batch.columns[place], origin, &mut values))?;
        Ok((origin, values))
    };
    let (origins, values): (Vec<_>, Vec<_>) = (0..columns.len()).into_par_iter().map(read).collect::<Result<_>>()?;
    let all = Points { columns: values };
    let mut rows = usable_rows(&all);
    if batches().any(|batch| batch.filter.is_some()) {
        let passes: Vec<bool> =
            batches().flat_map(|batch| batch.filter.iter().flatten()).map(|passes| passes == Some(true)).collect();
        rows.retain(|&row| passes[row as usize]);
    }

    let mut trainees = Vec::new();
    let trainee_of: Vec<usize> =
        specs.iter().map(|spec| place_of(&mut trainees, spec.settings.for_scores(), Settings::eq)).collect();
    let fit_group = |points: Points| fit_group(points, specs, &trainees, &trainee_of, stop);
    let fitted: Vec<(Vec<u32>, GroupFit)> = match groups {
        None => {
            let points = if rows.len() == count { all } else { all.select(&rows) };
            vec![(rows, fit_group(points)?)]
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

    let known_scores = |trainee: usize| {
        let mut scores = vec![f64::NAN; count];
        for (rows, fit) in &fitted {
            rows.iter()
                .zip(fit.scores.get(trainee).into_iter().flatten())
                .for_each(|(&row, &score)| scores[row as usize] = score);
        }
        let mut rest = ScalarBuffer::from(scores);
        let of_partition = |sheet: &Sheet| {
            let own = rest.slice(0, sheet.rows);
            rest = rest.slice(sheet.rows, rest.len() - sheet.rows);
            own
        };
        sheets.iter().map(of_partition).collect::<Vec<_>>()
    };
    let known: Vec<_> = (0..trainees.len()).map(known_scores).collect();
    let detection = |(call, spec): (usize, &&Spec)| Detection {
        spec: (*spec).clone(),
        origins: origins.clone(),
        models: fitted.iter().map(|(_, fit)| fit.models.get(call).cloned().flatten()).collect(),
        known_scores: known[trainee_of[call]].clone(),
    };
    Ok(specs.iter().enumerate().map(detection).collect())
}

/// Empty for a group without rows.
#[derive(Default)]
struct GroupFit {
    /// For each call.
    models: Vec<Option<GroupModel>>,
    /// For each trainee. Empty with too few rows.
    scores: Vec<Vec<f64>>,
}

fn fit_group(
    mut points: Points,
    specs: &[&Spec],
    trainees: &[Settings],
    trainee_of: &[usize],
    stop: &Stop,
) -> Result<GroupFit, Stopped> {
    if points.len() == 0 {
        return Ok(GroupFit::default());
    }
    let median_of_present = |_, values: &[f64]| {
        let has_gaps = values.iter().fold(false, |found, value| found | value.is_nan());
        let present: Vec<f64> =
            if has_gaps { values.iter().copied().filter(|value| !value.is_nan()).collect() } else { Vec::new() };
        if present.is_empty() {
            Ok(0.0)
        } else {
            ask(&present, stop, |facts| facts.median()).map(|median| median.float())
        }
    };
    let fills: Vec<f64> = points.each_column(median_of_present).into_iter().collect::<Result<_, _>>()?;
    fill_missing(&mut points, &fills);
    let training = Training::new(&points, stop)?;
    let medians: Arc<[f64]> = training.profiles.iter().map(|profile| profile.median).collect();

    let mut fit = GroupFit { models: vec![None; specs.len()], scores: vec![Vec::new(); trainees.len()] };
    for (trainee, settings) in trainees.iter().enumerate() {
        let Some(Method { kind: Kind::Detector { train, .. }, .. }) =
            settings.method.filter(|_| points.len() as u64 >= settings.whole(&MIN_ROWS))
        else {
            continue;
        };
        let trained = train(settings, &training)?;
        let detector: Arc<dyn Detector> = trained.detector.into();
        for (call, spec) in specs.iter().enumerate().filter(|(call, _)| trainee_of[*call] == trainee) {
            let cut = match spec.function.output {
                Output::Score => Cut::Above(f64::INFINITY),
                // Found now, so that partitions do not each look for them.
                Output::Cluster => detector.clusters(&points.select(&[]), stop).map(|_| Cut::Above(f64::INFINITY))?,
                _ => cut(&spec.settings, &trained.scores, trained.default_cut, stop)?,
            };
            fit.models[call] = Some(GroupModel { medians: Arc::clone(&medians), detector: Arc::clone(&detector), cut });
        }
        fit.scores[trainee] = trained.scores;
    }
    Ok(fit)
}

fn cut(settings: &Settings, scores: &[f64], default: DefaultCut, stop: &Stop) -> Result<Cut, Stopped> {
    Ok(match (settings.given_number(&THRESHOLD), settings.given_number(&CONTAMINATION), default) {
        (Some(threshold), _, _) => Cut::Above(threshold.float),
        (_, Some(share), _) => {
            let score = quantile(scores, share.complement(), stop)?;
            // Where ties at the top would leave nothing flagged, they all are.
            let is_inclusive = scores.iter().all(|&other| other <= score) && scores.iter().any(|&other| other < score);
            if is_inclusive { Cut::AtLeast(score) } else { Cut::Above(score) }
        }
        (_, _, DefaultCut::Above(score)) => Cut::Above(score),
        (_, _, DefaultCut::Judged) => Cut::Judged,
    })
}
