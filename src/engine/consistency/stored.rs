//! Loads the part of a stored model that checks consistency, for the columns and the output of one call.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion_outliers_kernels::consistency::Consistency;
use datafusion_outliers_kernels::numeric::scalar::Scalar;

use super::checker::Checker;
use super::results::{ByRules, Checks};
use crate::catalog::functions::{Output, TEXT_IS_NOT_CAPPED};
use crate::common::names::find_name;
use crate::engine::spec::{CallSpec, Column};
use crate::engine::stored::columns::pair_columns;
use crate::engine::stored::keys::StoredGroups;
use crate::engine::stored::load::{action_of, refusal, stored_markers};
use crate::engine::stored::save::type_family;
use crate::engine::transform::column::Rows;
use crate::engine::univariate::markers::markers_to_nulls;
use crate::format::{DAMAGED, Storable, v2};
use crate::methods::choices::Action;

pub(crate) struct LoadedChecks {
    checks: Checks,
    groups: Option<StoredGroups>,
    /// Where each of the model's columns is found, if it is given.
    sources: Vec<Option<Source>>,
}

/// A call that treats one column finds the rest of the row among the candidates for its keys.
struct Source {
    /// The index among the call's columns followed by its keys.
    index: usize,
    column: Column,
    missing: Vec<Scalar>,
}

impl LoadedChecks {
    /// Returns `None` if the part adds nothing to the call's result.
    pub(crate) fn new(mut part: v2::Part, spec: &CallSpec, key_types: &[DataType]) -> Result<Option<Self>> {
        let refuse = |problem: String| refusal(spec, problem);
        let v2::Body::Consistency(groups) = &mut part.body else { return Err(refuse(DAMAGED.into())) };
        let is_valid = |models: &Vec<Option<Consistency>>| {
            models.iter().flatten().all(|model| model.is_valid_for(part.columns.len()))
        };
        let models =
            Storable::from_stored(std::mem::take(groups)).filter(is_valid).ok_or_else(|| refuse(DAMAGED.into()))?;
        let (pairs, action) =
            (pair_columns(std::slice::from_ref(&part), spec).map_err(refuse)?, action_of(&part, spec));
        let output = match spec.function.output {
            _ if pairs.is_empty() || (spec.function.drops_rows() && action != Some(Action::Drop)) => None,
            Output::Cleaned => action.and_then(Output::of_action),
            Output::Verdict => None,
            output => Some(output),
        };
        if output == Some(Output::Cap) && spec.columns[0].kind.is_categorical() {
            return Err(refuse(format!("{}: {TEXT_IS_NOT_CAPPED}", spec.columns[0].name)));
        }
        let Some(output) = output.filter(|&output| output != Output::Cap) else { return Ok(None) };

        let in_call = Vec::from_iter(
            (0..part.columns.len()).map(|own| Some(pairs.iter().find(|pair| pair.in_part == own)?.in_call)),
        );
        let source = |(in_part, own): (usize, &v2::Column)| {
            let (index, column) = match in_call[in_part] {
                Some(index) => (index, spec.columns[index].clone()),
                None => {
                    let key = find_name(&own.name, spec.keys.iter())?;
                    let column = Column::new(spec.function, None, &spec.keys[key], &key_types[key]).ok();
                    (spec.columns.len() + key, column.filter(|column| type_family(&column.kind) == own.family)?)
                }
            };
            Some(Source { index, missing: stored_markers(&part, in_part, &column.kind), column })
        };
        let sources = Vec::from_iter(part.columns.iter().enumerate().map(source));
        let columns = sources.iter().map(|source| Some(source.as_ref()?.column.clone())).collect();
        let checker = Checker::new(models.into(), columns, spec.function.is_for_one_column().then(|| pairs[0].in_part));
        let groups = StoredGroups::new(&part.keys, &spec.keys, key_types, spec.table.finds_keys).map_err(refuse)?;
        Ok(Some(Self { checks: Checks { spec: spec.clone(), output, checker, in_call }, groups, sources }))
    }

    /// Checks `rows`, which have the call's columns and no groups yet.
    pub(crate) fn apply(&self, rows: &Rows, keys: &[ArrayRef], by_rules: Option<ByRules>) -> Result<ArrayRef> {
        let groups = self.groups.as_ref().map(|groups| groups.find(keys)).transpose()?;
        let (rows, arrays) = (Rows { groups: groups.as_deref(), ..*rows }, [rows.columns, keys].concat());
        let array_of = |column: usize| match &self.sources[column] {
            Some(Source { index, column, missing }) if !missing.is_empty() && !column.kind.is_categorical() => {
                markers_to_nulls(&column.kind, &arrays[*index], missing)
            }
            source => Ok(Arc::clone(&arrays[source.as_ref().map_or(0, |source| source.index)])),
        };
        self.checks.result(&rows, self.checks.checker.check(&rows, array_of)?, by_rules)
    }
}
