//! Applying each group's fitted detector to a batch.

use std::cell::OnceCell;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, StringArray};
use arrow::buffer::ScalarBuffer;
use datafusion::common::Result;
use datafusion_outliers_kernels::cancel::Cancelled;
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::numeric::scan::bitmap;
use rayon::prelude::*;

use super::features::RawFeatures;
use super::prepare::Preprocessor;
use crate::catalog::functions::Output;
use crate::common::notices::Finding;
use crate::engine::spec::CallSpec;
use crate::engine::transform::column::{Rows, Transform, score_array, to_bits};
use crate::engine::transform::reason::ValueFormatter;
use crate::methods::multivariate::detector::Detector;
use crate::methods::multivariate::explain::{Explainer, Explanation};

/// The `Transform` of one call to a multivariate detector.
pub(crate) struct Detection {
    pub spec: CallSpec,
    /// The model of each group, or `None` for a group with too few rows.
    pub models: Vec<Option<GroupModel>>,
    /// The scores of the training rows, by partition. Rows that the fit left out have NaN.
    pub training_scores: Vec<ScalarBuffer<f64>>,
}

/// The fitted detector of one group, with its preprocessing and its threshold.
#[derive(Clone)]
pub(crate) struct GroupModel {
    /// The origin that each column's values are measured from.
    pub origins: Arc<[f64]>,
    pub preprocessor: Arc<Preprocessor>,
    /// The detector, or `None` if the training scores are all that the call will need.
    pub detector: Option<Arc<dyn Detector>>,
    /// The explainer, which is built only for calls that return a reason or a stored model.
    pub examples: Option<Arc<Explainer>>,
    pub cut: Threshold,
    /// For each column, the values beyond which a row is flagged whatever its score. Most models have none.
    pub limits: Vec<[f64; 2]>,
}

/// The test that decides from a row's score whether it is an outlier.
#[derive(Clone, Copy)]
pub(crate) enum Threshold {
    Above(f64),
    AtLeast(f64),
    /// The detector decides for itself, in `Detector::judge`.
    ByDetector,
}

/// The working state for transforming one batch.
struct Work<'a> {
    detection: &'a Detection,
    rows: &'a Rows<'a>,
    positions: OnceCell<RawFeatures>,
}

impl Detection {
    fn model_of(&self, groups: Option<&[u32]>, row: u32) -> Option<&GroupModel> {
        self.models.get(groups.map_or(0, |groups| groups[row as usize] as usize))?.as_ref()
    }
}

impl Transform for Detection {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        rows.count_findings(&self.spec.column_names(), |group| match self.models.get(group) {
            Some(Some(_)) => None,
            Some(None) => Some(Finding::TooFewRows),
            None => Some(Finding::UnseenGroup),
        });
        let work = Work { detection: self, rows, positions: OnceCell::new() };
        if self.spec.function.output == Output::Cluster {
            let mut clusters = vec![None; rows.columns[0].len()];

            for (row, cluster) in work.by_model(work.positions()?.usable_rows(), |detector, points, _| {
                detector.clusters(points, rows.cancellation)
            })? {
                clusters[row] = cluster.map(i64::from);
            }
            return Ok(Arc::new(Int64Array::from(clusters)));
        }
        let (scores, infinite) = work.scores()?;
        if self.spec.function.output == Output::Score {
            return Ok(score_array(scores, None));
        }
        let outliers = work.outliers(&scores, &infinite)?;
        if self.spec.function.output == Output::Reason {
            return work.reasons(outliers, &infinite);
        }
        let mut flags = vec![0; scores.len().div_ceil(64)];
        outliers.iter().chain(&infinite).for_each(|&row| flags[row as usize / 64] |= 1 << (row % 64));
        Ok(Arc::new(BooleanArray::new(to_bits(flags, scores.len()), None)))
    }
}

impl Work<'_> {
    fn group_of(&self, row: u32) -> u32 {
        self.rows.groups.map_or(0, |groups| groups[row as usize])
    }

    fn model_of(&self, row: u32) -> Option<&GroupModel> {
        self.detection.model_of(self.rows.groups, row)
    }

    /// Returns the batch's features. They are converted on first use, because the training scores often suffice.
    fn positions(&self) -> Result<&RawFeatures> {
        if let Some(positions) = self.positions.get() {
            return Ok(positions);
        }
        let columns = self.rows.columns;
        let read = RawFeatures::read(&self.detection.spec.columns, columns[0].len(), |index| {
            std::iter::once(&columns[index])
        })?;
        Ok(self.positions.get_or_init(|| read))
    }

    /// Calls `answer` once for each group of `rows` that has a detector, and pairs each row with its result.
    fn by_model<R: Send>(
        &self,
        mut rows: Vec<u32>,
        answer: impl Fn(&dyn Detector, &FeatureMatrix, &[u32]) -> Result<Vec<R>, Cancelled> + Sync,
    ) -> Result<Vec<(usize, R)>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        rows.sort_by_key(|&row| self.group_of(row));
        let (all, cancellation) = (self.positions()?, self.rows.cancellation);
        let groups: Vec<_> = rows
            .chunk_by(|&a, &b| self.group_of(a) == self.group_of(b))
            .map(|rows| (rows, self.model_of(rows[0])))
            .collect();
        let of_group = |(rows, model): (&[u32], Option<&GroupModel>)| {
            let Some(GroupModel { origins, preprocessor, detector: Some(detector), .. }) = model else {
                return Ok(Vec::new());
            };
            let mut points = all.select(rows).measured(origins);
            preprocessor.apply(&mut points, cancellation)?;
            Ok(rows.iter().map(|&row| row as usize).zip(answer(detector.as_ref(), &points, rows)?).collect())
        };
        let answers: Vec<Vec<_>> = groups.into_par_iter().map(of_group).collect::<Result<_, Cancelled>>()?;
        Ok(answers.into_iter().flatten().collect())
    }

    /// Returns each row's score (NaN if it has none), and the rows that score infinity because of an infinite value.
    fn scores(&self) -> Result<(Vec<f64>, Vec<u32>)> {
        let length = self.rows.columns[0].len();
        let mut scores = match self.rows.gathered_at.filter(|_| !self.detection.training_scores.is_empty()) {
            Some((partition, first)) => self.detection.training_scores[partition][first..first + length].to_vec(),
            None => vec![f64::NAN; length],
        };
        let unscored = to_bits(bitmap(&scores, f64::is_nan), length);
        let mut unknown: Vec<u32> = unscored.set_indices_u32().filter(|&row| self.model_of(row).is_some()).collect();
        if unknown.is_empty() {
            return Ok((scores, unknown));
        }
        let (all, cancellation) = (self.positions()?, self.rows.cancellation);
        let mut usable = all.usable_rows();
        usable.retain(|&row| scores[row as usize].is_nan());
        for (row, score) in self.by_model(usable, |detector, points, _| detector.score(points, cancellation))? {
            scores[row] = score;
        }
        unknown.retain(|&row| scores[row as usize].is_nan() && all.steps.row(row as usize).any(f64::is_infinite));
        unknown.iter().for_each(|&row| scores[row as usize] = f64::INFINITY);
        Ok((scores, unknown))
    }

    /// Returns the flagged rows, except for those in `infinite`.
    fn outliers(&self, scores: &[f64], infinite: &[u32]) -> Result<Vec<u32>> {
        let (mut outliers, mut in_doubt) = (Vec::new(), Vec::new());
        let lowest = match self.detection.models[..] {
            [Some(GroupModel { cut: Threshold::Above(cut) | Threshold::AtLeast(cut), .. })] => cut,
            _ => f64::NEG_INFINITY,
        };
        let suspects = to_bits(bitmap(scores, move |score| score >= lowest), scores.len());
        for row in suspects.set_indices_u32().filter(|row| infinite.binary_search(row).is_err()) {
            let score = scores[row as usize];
            match self.model_of(row).map(|model| model.cut) {
                Some(Threshold::Above(cut)) if score > cut => outliers.push(row),
                Some(Threshold::AtLeast(cut)) if score >= cut => outliers.push(row),
                Some(Threshold::ByDetector) => in_doubt.push(row),
                _ => {}
            }
        }
        let cancellation = self.rows.cancellation;
        let all_evidence = self.by_model(in_doubt, |detector, points, rows| {
            detector.judge(points, &rows.iter().map(|&row| scores[row as usize]).collect::<Vec<_>>(), cancellation)
        })?;
        outliers.extend(all_evidence.into_iter().filter(|(_, is_outlier)| *is_outlier).map(|(row, _)| row as u32));
        outliers.extend(self.beyond_limits(scores)?);
        outliers.sort_unstable();
        outliers.dedup();
        Ok(outliers)
    }

    /// Returns the rows with a finite score that have a cell beyond the limits of their model.
    fn beyond_limits(&self, scores: &[f64]) -> Result<Vec<u32>> {
        // All groups of a call have limits, or none has.
        if self.detection.models.iter().flatten().next().is_none_or(|model| model.limits.is_empty()) {
            return Ok(Vec::new());
        }
        let (detection, groups) = (self.detection, self.rows.groups);
        let scored = (0..scores.len() as u32).filter(|&row| scores[row as usize].is_finite()).collect();
        let answers = self.by_model(scored, |_, points, rows| {
            let limits = detection.model_of(groups, rows[0]).map_or(&[][..], |model| &model.limits);
            let is_beyond = |row| points.row(row).zip(limits).any(|(value, &[low, high])| value < low || value > high);
            Ok((0..rows.len()).map(is_beyond).collect())
        })?;
        Ok(answers.into_iter().filter(|(_, is_beyond)| *is_beyond).map(|(row, _)| row as u32).collect())
    }

    fn reasons(&self, outliers: Vec<u32>, infinite: &[u32]) -> Result<ArrayRef> {
        let (all, cancellation, mut reasons) =
            (&self.positions()?.steps, self.rows.cancellation, vec![None; self.rows.columns[0].len()]);
        let columns = self.detection.spec.columns.iter().zip(self.rows.columns);
        let shown: Vec<ValueFormatter> =
            columns.map(|(column, array)| ValueFormatter::new(column, array)).collect::<Result<_>>()?;
        let (detection, groups) = (self.detection, self.rows.groups);
        let explain = |_: &dyn Detector, points: &FeatureMatrix, rows: &[u32]| {
            let was_missing = |index: usize, column: usize| all.columns[column][rows[index] as usize].is_nan();
            let explainer = detection.model_of(groups, rows[0]).and_then(|model| model.examples.as_ref());
            explainer.map_or(Ok(Vec::new()), |explainer| explainer.explain(points, was_missing, cancellation))
        };
        for (row, Explanation { unexpected, extreme_together }) in self.by_model(outliers, explain)? {
            let unlike = |(column, expected): (usize, f64)| {
                if detection.spec.columns[column].kind.is_categorical() {
                    return shown[column].rare(row);
                }
                let origin = self.model_of(row as u32).map_or(0.0, |model| model.origins[column]);
                shown[column].unlike(row, &detection.spec.columns[column].kind.at_position(expected, origin)?)
            };
            let together: Vec<&ValueFormatter> = extreme_together.iter().map(|&column| &shown[column]).collect();
            let last = (!together.is_empty()).then(|| ValueFormatter::extreme_together(row, &together));
            reasons[row] = Some(unexpected.into_iter().map(unlike).chain(last).collect::<Result<Vec<_>>>()?.join("; "));
        }
        for row in infinite.iter().map(|&row| row as usize) {
            reasons[row] = Some(shown[all.row(row).position(f64::is_infinite).unwrap_or(0)].infinite(row)?);
        }
        Ok(Arc::new(StringArray::from(reasons)))
    }
}
