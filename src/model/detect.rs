//! Applying a fitted detector for each group to a batch.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray};
use arrow::buffer::ScalarBuffer;
use datafusion::common::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::apply::{Apply, Rows};
use super::reason::{Wording, cell};
use super::spec::Spec;
use crate::methods::detector::Detector;
use crate::methods::functions::Output;
use crate::stats::points::Points;
use crate::stats::real::Real;
use crate::stats::stop::Stopped;

pub struct Detection {
    pub spec: Spec,
    /// For each column, the value that its positions are measured from, if not zero.
    pub origins: Vec<Option<Real>>,
    /// `None` for a group with too few rows.
    pub models: Vec<Option<GroupModel>>,
    /// For each partition of the fit, its rows' scores, and NaN for the rows that it left out.
    pub known_scores: Vec<ScalarBuffer<f64>>,
}

#[derive(Clone)]
pub struct GroupModel {
    /// Stand in for missing cells.
    pub medians: Arc<[f64]>,
    pub detector: Arc<dyn Detector>,
    pub cut: Cut,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Cut {
    Above(f64),
    AtLeast(f64),
    /// By the detector itself.
    Judged,
}

/// The rows that have some value, and no infinite one. NaN stands for a missing cell.
pub fn usable_rows(rows: &Points) -> Vec<u32> {
    let (mut any_present, mut any_infinite) = (vec![false; rows.len()], vec![false; rows.len()]);
    let is_clean = rows.each_column(|_, values| values.iter().fold(true, |all, value| all & value.is_finite()));
    for (values, _) in rows.columns.iter().zip(&is_clean).filter(|(_, is_clean)| !**is_clean) {
        any_present.iter_mut().zip(values).for_each(|(any, value)| *any |= !value.is_nan());
        any_infinite.iter_mut().zip(values).for_each(|(any, value)| *any |= value.is_infinite());
    }
    let one_is_whole = is_clean.contains(&true);
    (0..rows.len() as u32)
        .filter(|&row| (one_is_whole || any_present[row as usize]) && !any_infinite[row as usize])
        .collect()
}

pub fn fill_missing(points: &mut Points, medians: &[f64]) {
    for (values, &median) in points.columns.iter_mut().zip(medians) {
        values.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = median);
    }
}

/// One batch on its way to results.
struct Work<'a> {
    detection: &'a Detection,
    rows: &'a Rows<'a>,
}

impl Apply for Detection {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let work = Work { detection: self, rows };
        if self.spec.function.output == Output::Cluster {
            let mut clusters = vec![None; rows.columns[0].len()];
            let all = work.positions(None)?;
            for (row, cluster) in
                work.by_model(&all, usable_rows(&all), |model, points, _| model.detector.clusters(points, rows.stop))?
            {
                clusters[row] = cluster.map(i64::from);
            }
            return Ok(Arc::new(Int64Array::from(clusters)));
        }
        let (scores, infinite) = work.scores()?;
        if self.spec.function.output == Output::Score {
            return Ok(Arc::new(
                scores.into_iter().map(|score| (!score.is_nan()).then_some(score)).collect::<Float64Array>(),
            ));
        }
        let outliers = work.outliers(&scores, &infinite)?;
        if self.spec.function.output == Output::Reason {
            return work.reasons(outliers, &infinite);
        }
        let mut flags = vec![false; scores.len()];
        outliers.iter().chain(&infinite).for_each(|&row| flags[row as usize] = true);
        Ok(Arc::new(BooleanArray::from(flags)))
    }
}

impl Work<'_> {
    fn group_of(&self, row: u32) -> u32 {
        self.rows.groups.map_or(0, |groups| groups[row as usize])
    }

    fn model_of(&self, row: u32) -> Option<&GroupModel> {
        self.detection.models.get(self.group_of(row) as usize)?.as_ref()
    }

    /// The batch's cells as doubles. Skipped where `needed_by` says that no row needs them.
    fn positions(&self, needed_by: Option<&[u32]>) -> Result<Points> {
        let columns = self.detection.spec.columns.iter().zip(self.rows.columns).zip(&self.detection.origins);
        let length = if needed_by.is_some_and(<[u32]>::is_empty) { 0 } else { self.rows.columns[0].len() };
        Ok(Points {
            columns: columns
                .map(|((column, array), &origin)| column.kind.positions(&array.slice(0, length), origin))
                .collect::<Result<_>>()?,
        })
    }

    /// What `answer` gives for each of `rows` that has a model, asked once for each group.
    fn by_model<R: Send>(
        &self,
        all: &Points,
        mut rows: Vec<u32>,
        answer: impl Fn(&GroupModel, &Points, &[u32]) -> Result<Vec<R>, Stopped> + Sync,
    ) -> Result<Vec<(usize, R)>> {
        rows.sort_by_key(|&row| self.group_of(row));
        let of_group = |rows: &[u32]| {
            let Some(model) = self.model_of(rows[0]) else { return Ok(Vec::new()) };
            let mut points = all.select(rows);
            fill_missing(&mut points, &model.medians);
            Ok(rows.iter().map(|&row| row as usize).zip(answer(model, &points, rows)?).collect())
        };
        let answers: Vec<Vec<_>> = rows
            .par_chunk_by(|&a, &b| self.group_of(a) == self.group_of(b))
            .map(of_group)
            .collect::<Result<_, Stopped>>()?;
        Ok(answers.into_iter().flatten().collect())
    }

    /// Each row's score or NaN, and the scored rows that have an infinite cell.
    fn scores(&self) -> Result<(Vec<f64>, Vec<u32>)> {
        let length = self.rows.columns[0].len();
        let mut scores = match self.rows.gathered_at {
            Some((partition, first)) => self.detection.known_scores[partition][first..first + length].to_vec(),
            None => vec![f64::NAN; length],
        };
        let mut unknown: Vec<u32> =
            (0..length as u32).filter(|&row| scores[row as usize].is_nan() && self.model_of(row).is_some()).collect();
        let all = self.positions(Some(&unknown))?;
        let mut usable = usable_rows(&all);
        usable.retain(|&row| scores[row as usize].is_nan());
        for (row, score) in
            self.by_model(&all, usable, |model, points, _| model.detector.score(points, self.rows.stop))?
        {
            scores[row] = score;
        }
        unknown.retain(|&row| scores[row as usize].is_nan() && all.row(row as usize).any(f64::is_infinite));
        unknown.iter().for_each(|&row| scores[row as usize] = f64::INFINITY);
        Ok((scores, unknown))
    }

    /// The flagged rows, but for the `infinite` ones.
    fn outliers(&self, scores: &[f64], infinite: &[u32]) -> Result<Vec<u32>> {
        let (mut outliers, mut in_doubt) = (Vec::new(), Vec::new());
        for (&score, row) in
            scores.iter().zip(0..).filter(|(score, row)| !score.is_nan() && infinite.binary_search(row).is_err())
        {
            match self.model_of(row).map(|model| model.cut) {
                Some(Cut::Above(cut)) if score > cut => outliers.push(row),
                Some(Cut::AtLeast(cut)) if score >= cut => outliers.push(row),
                Some(Cut::Judged) => in_doubt.push(row),
                _ => {}
            }
        }
        let judge = |model: &GroupModel, points: &Points, rows: &[u32]| {
            model.detector.judge(
                points,
                &rows.iter().map(|&row| scores[row as usize]).collect::<Vec<_>>(),
                self.rows.stop,
            )
        };
        let verdicts = self.by_model(&self.positions(Some(&in_doubt))?, in_doubt, judge)?;
        outliers.extend(verdicts.into_iter().filter(|(_, is_outlier)| *is_outlier).map(|(row, _)| row as u32));
        Ok(outliers)
    }

    fn reasons(&self, outliers: Vec<u32>, infinite: &[u32]) -> Result<ArrayRef> {
        let (all, mut reasons) = (self.positions(None)?, vec![None; self.rows.columns[0].len()]);
        let wording = |place: usize, row: usize| -> Result<Wording> {
            let column = &self.detection.spec.columns[place];
            Ok(Wording { column, value: cell(column, &self.rows.columns[place], row)? })
        };
        for (row, expectations) in
            self.by_model(&all, outliers, |model, points, _| model.detector.expect(points, self.rows.stop))?
        {
            // Of equal surprises the first column's wins, and a missing cell's never does.
            let present =
                expectations.into_iter().enumerate().rev().filter(|(place, _)| !all.columns[*place][row].is_nan());
            if let Some((place, expected)) = present.max_by(|(_, a), (_, b)| a.surprise.total_cmp(&b.surprise)) {
                let wording = wording(place, row)?;
                let expected = wording.column.kind.at_position(expected.value, self.detection.origins[place])?;
                reasons[row] = Some(wording.unlike(cell(wording.column, &expected, 0)?));
            }
        }
        for row in infinite.iter().map(|&row| row as usize) {
            reasons[row] = Some(wording(all.row(row).position(f64::is_infinite).unwrap_or(0), row)?.infinite());
        }
        Ok(Arc::new(StringArray::from(reasons)))
    }
}
