//! ECOD (Li and others, 2022): how far out in each column's empirical distribution a row lies.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::detector::{CONTAMINATION, THRESHOLD, Trained, Training, one_cut_at_most};
use super::remote::{self, Ranker};
use super::settings::Settings;
use super::{Kind, Method};
use crate::stats::order::{Order, sortable};
use crate::stats::points::Points;
use crate::stats::profile::Profile;
use crate::stats::stop::{Stop, Stopped};
use crate::stats::value::Value;

pub static METHOD: Method = Method {
    name: "ecod",
    outlier_is: "far out in the tails of its columns",
    options: &[&THRESHOLD, &CONTAMINATION],
    check: one_cut_at_most,
    kind: Kind::Detector {
        score_is: "The sum over the columns of minus the logarithm of the row's tail probability.",
        train,
        load: remote::load::<Ecod>,
    },
};

#[derive(Serialize, Deserialize)]
struct Ecod(Vec<Column>);

#[derive(Serialize, Deserialize)]
struct Column {
    sorted: Vec<f64>,
    /// Without any skew, PyOD counts both tails of a value and not the thinner one.
    is_symmetric: bool,
}

impl Column {
    /// For a value with so many below it, and so many at most it.
    fn surprise(&self, below: usize, at_most: usize, of_tail: impl Fn(usize) -> f64) -> f64 {
        let at_least = self.sorted.len() - below;
        if self.is_symmetric { of_tail(at_most) + of_tail(at_least) } else { of_tail(at_most.min(at_least)) }
    }
}

/// A new value beyond all known ones counts as half of one.
fn tail_surprise(tail: usize, count: usize) -> f64 {
    -((tail as f64).max(0.5) / count as f64).ln()
}

fn train(_: &Settings, training: &Training) -> Result<Trained, Stopped> {
    let Training { points, stop, ref profiles, .. } = *training;
    let of_tails: Vec<f64> = (0..points.len() + 1)
        .into_par_iter()
        .with_min_len(4096)
        .map(|tail| tail_surprise(tail, points.len()))
        .collect();
    let fit = |(values, profile): (&Vec<f64>, &Profile)| {
        stop.check()?;
        let keys = values.iter().map(|&value| sortable(value - profile.median)).collect();
        let order = Order::by(keys, points.width() == 1, |a, b| values[a as usize].order(&values[b as usize]));
        let sorted: Vec<f64> = order.rows.iter().map(|&row| values[row as usize]).collect();
        let column = Column { is_symmetric: is_symmetric(&sorted, profile), sorted };
        let (mut surprises, mut below) = (vec![0.0; values.len()], 0);
        for ties in column.sorted.chunk_by(|a, b| a == b) {
            let surprise = column.surprise(below, below + ties.len(), |tail| of_tails[tail]);
            order.rows[below..below + ties.len()].iter().for_each(|&row| surprises[row as usize] = surprise);
            below += ties.len();
        }
        Ok((column, surprises))
    };
    // As many columns at a time as there are threads: their surprises are added in order, and dropped.
    let (mut columns, mut scores, together) = (Vec::new(), vec![0.0; points.len()], rayon::current_num_threads());
    for (values, profiles) in points.columns.chunks(together).zip(profiles.chunks(together)) {
        for fitted in values.par_iter().zip(profiles).map(fit).collect::<Vec<_>>() {
            let (column, surprises) = fitted?;
            scores.iter_mut().zip(surprises).for_each(|(score, surprise)| *score += surprise);
            columns.push(column);
        }
    }
    remote::trained(Ecod(columns), scores, f64::INFINITY, training)
}

fn is_symmetric(sorted: &[f64], profile: &Profile) -> bool {
    let weight = 1.0 / profile.deviation;
    let powers = sorted
        .iter()
        .map(|value| (value - profile.median) * weight)
        .fold([0.0; 3], |[a, b, c], z| [a + z, b + z * z, c + z * z * z]);
    let [mean, squares, cubes] = powers.map(|sum| sum / sorted.len() as f64);
    (cubes - 3.0 * mean * squares + 2.0 * mean.powi(3)).abs() < 1e-12
}

impl Ranker for Ecod {
    fn score(&self, rows: &Points, stop: &Stop) -> Result<Vec<f64>, Stopped> {
        let score = |row: usize| {
            stop.check()?;
            let surprises = rows.row(row).zip(&self.0).map(|(value, column)| {
                let below = column.sorted.partition_point(|&other| other < value);
                let ties = if column.sorted.get(below) == Some(&value) {
                    column.sorted[below..].partition_point(|&other| other <= value)
                } else {
                    0
                };
                column.surprise(below, below + ties, |tail| tail_surprise(tail, column.sorted.len()))
            });
            Ok(surprises.fold(0.0, |score, surprise| score + surprise))
        };
        (0..rows.len()).into_par_iter().with_min_len(1024).map(score).collect()
    }

    fn is_sound(&self, width: usize) -> bool {
        self.0.len() == width && self.0.iter().all(|column| !column.sorted.is_empty())
    }
}
