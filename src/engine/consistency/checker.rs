//! Finds the wrong cells of a batch by the fitted model of each row's group.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::common::Result;
use datafusion_outliers_kernels::consistency::{CellError, Consistency, Values};

use super::values::{normalised, values_of};
use crate::common::notices::Finding;
use crate::engine::spec::Column;
use crate::engine::transform::column::Rows;
use crate::methods::options::listed;

pub(crate) struct Checker {
    /// The model of each group, or `None` for a group with too few rows.
    models: Arc<[Option<Consistency>]>,
    /// The model's columns as the call has them. One is `None` if it is not given, or if it bears on no result.
    columns: Vec<Option<Column>>,
    /// The only column whose errors are wanted, if there is one.
    only: Option<usize>,
    /// How notices name the columns.
    subject: String,
}

/// One wrong cell. `column` is an index among the model's columns.
pub(crate) struct WrongCell {
    pub row: usize,
    pub column: usize,
    pub error: CellError,
}

impl Checker {
    pub(crate) fn new(
        models: Arc<[Option<Consistency>]>,
        mut columns: Vec<Option<Column>>,
        only: Option<usize>,
    ) -> Self {
        let named = columns.iter().enumerate().filter(|(index, _)| only.is_none_or(|only| only == *index));
        let subject = listed(named.flat_map(|(_, column)| column).map(|column| &column.name), "and");
        for (index, column) in columns.iter_mut().enumerate() {
            let is_needed = |model: &Consistency| match only.filter(|&only| only != index) {
                Some(only) => model.is_paired(only) && model.is_paired(index),
                None => model.uses(index),
            };
            column.take_if(|_| !models.iter().flatten().any(is_needed));
        }
        Self { models, columns, only, subject }
    }

    /// Returns whether the row's group has a model.
    pub(crate) fn judges(&self, rows: &Rows, row: usize) -> bool {
        matches!(self.models.get(rows.groups.map_or(0, |groups| groups[row] as usize)), Some(Some(_)))
    }

    /// Returns the wrong cells in the order of their rows. `array_of` gives the array of one of the model's columns.
    pub(crate) fn check(&self, rows: &Rows, array_of: impl Fn(usize) -> Result<ArrayRef>) -> Result<Vec<WrongCell>> {
        rows.count_findings(&self.subject, |group| match self.models.get(group) {
            Some(Some(_)) => None,
            Some(None) => Some(Finding::TooFewRows),
            None => Some(Finding::UnseenGroup),
        });
        let array = |(index, column): (usize, &Option<Column>)| {
            column.as_ref().map(|column| normalised(column, &array_of(index)?)).transpose()
        };
        let arrays: Vec<Option<ArrayRef>> = self.columns.iter().enumerate().map(array).collect::<Result<_>>()?;
        let values: Vec<Option<Values>> = arrays.iter().map(|array| array.as_ref().map(values_of)).collect();
        let names = Vec::from_iter(self.columns.iter().map(|column| column.as_ref().map_or("", |column| &column.name)));
        let judge = |group: u32, values: &[Option<Values>]| {
            self.models
                .get(group as usize)
                .and_then(Option::as_ref)
                .map_or(Vec::new(), |model| model.judge(&names, values))
        };
        let mut errors = Vec::new();
        if let Some(groups) = rows.groups {
            let mut sorted = Vec::from_iter(0..groups.len() as u32);
            sorted.sort_by_key(|&row| groups[row as usize]);
            for members in sorted.chunk_by(|&a, &b| groups[a as usize] == groups[b as usize]) {
                let own = Vec::from_iter(values.iter().map(|values| Some(values.as_ref()?.select(members))));
                let found = judge(groups[members[0] as usize], &own);
                errors.extend(found.into_iter().map(|(row, column, error)| (members[row] as usize, column, error)));
            }
            errors.sort_by_key(|(row, ..)| *row);
        } else {
            errors = judge(0, &values);
        }
        let wanted = errors.into_iter().filter(|(_, column, _)| self.only.is_none_or(|only| only == *column));
        Ok(wanted.map(|(row, column, error)| WrongCell { row, column, error }).collect())
    }
}
