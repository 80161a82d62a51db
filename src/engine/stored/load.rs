//! Loading a stored model for the columns and the output of one call.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result};
use datafusion_outliers_kernels::cancel::CancellationToken;
use datafusion_outliers_kernels::numeric::scalar::Scalar;

use super::columns::{Pair, pair_columns};
use super::keys::StoredGroups;
use super::rules::{Rescale, transforms};
use super::save::StoredColumnFit;
use crate::catalog::functions::Output;
use crate::catalog::settings::{ArgValue, Settings};
use crate::catalog::tables::CLEAN;
use crate::common::notices::CallCounts;
use crate::common::types::ColumnType;
use crate::engine::consistency::results::{ByRules, unchecked_marks};
use crate::engine::consistency::stored::LoadedChecks;
use crate::engine::multivariate::transform::{Detection, GroupModel};
use crate::engine::spec::CallSpec;
use crate::engine::transform::call::default_output;
use crate::engine::transform::column::{Rows, Transform};
use crate::engine::univariate::markers::markers_to_nulls;
use crate::engine::univariate::multi_column::MultiColumn;
use crate::format;
use crate::format::v2::Body;
use crate::format::{DAMAGED, Storable, v2};
use crate::methods::choices::{Action, Choice};
use crate::methods::method::Method;
use crate::methods::options::{MODEL, Setting, WITH};

/// A stored model that has been decoded and checked against a call, and can transform batches.
pub(crate) struct LoadedModel {
    pub is_detector: bool,
    output: Output,
    /// The rules or the detector, unless the model has only consistency checks.
    parts: Option<LoadedParts>,
    checks: Option<LoadedChecks>,
}

struct LoadedParts {
    output: Output,
    columns: Vec<LoadedColumn>,
    /// The lookup of each part's groups. It is `None` if the part has no `by` keys or is not used.
    groups: Vec<Option<StoredGroups>>,
    /// This is `None` if the model does nothing to the call's columns, beyond turning markers into NULL.
    transform: Option<Box<dyn Transform>>,
    uses_replacements: bool,
}

/// One of the call's columns that the model applies to.
struct LoadedColumn {
    pair: Pair,
    kind: ColumnType,
    missing: Vec<Scalar>,
}

pub(crate) const NULL_MODEL: &str =
    "the model is NULL, so it would flag nothing. If a subquery gives it, check that this has a row";

/// Returns the values that a part turns into NULL in one of its columns, converted to the type `kind`.
pub(crate) fn stored_markers(part: &v2::Part, column: usize, kind: &ColumnType) -> Vec<Scalar> {
    let own = &part.columns[column];
    let markers = part.handling.missing.iter().filter(|(name, _)| *name == own.name).flat_map(|(_, markers)| markers);
    markers.copied().filter_map(Scalar::from_stored).map(|marker| Rescale::new(own, kind).value(marker)).collect()
}

pub(crate) fn refusal(spec: &CallSpec, problem: impl Display) -> DataFusionError {
    DataFusionError::Execution(format!("{}: {problem}", spec.function.name))
}

impl LoadedModel {
    pub(crate) fn new(bytes: &[u8], spec: &CallSpec, key_types: &[DataType]) -> Result<Self> {
        let (mut parts, mut spec) =
            (format::decode(bytes).map_err(|problem| refusal(spec, problem))?.parts, spec.clone());
        let (is_detector, output) = (matches!(parts[0].body, Body::Detector(_)), spec.function.output);
        let checks = parts.pop_if(|part| matches!(part.body, Body::Consistency(_)));
        if let Some(part) = &checks {
            if parts.is_empty() {
                method_of(part, &spec)?;
            }
            // The parts have different columns and keys, so these are found by name.
            spec.chooses_columns |= !parts.is_empty();
            spec.table.finds_keys |= !parts.is_empty();
        }
        let has_parts = !parts.is_empty() && output != Output::Marks;
        Ok(Self {
            is_detector,
            output,
            parts: has_parts.then(|| LoadedParts::new(parts, &spec, key_types)).transpose()?,
            checks: checks.map(|part| LoadedChecks::new(part, &spec, key_types)).transpose()?.flatten(),
        })
    }

    pub(crate) fn apply(
        &self,
        given: &[ArrayRef],
        keys: &[ArrayRef],
        replacements: Option<&ArrayRef>,
        counts: Option<&CallCounts>,
    ) -> Result<ArrayRef> {
        let cancellation = CancellationToken::default();
        let rows = Rows { replacements, counts, ..Rows::new(given, &cancellation) };
        let result = |parts: &LoadedParts| {
            parts.run(&rows, keys, |transform, rows| match transform {
                Some(transform) => transform.apply(rows),
                None => Ok(default_output(parts.output, rows.columns.first().unwrap_or(&given[0]))),
            })
        };
        match (&self.parts, &self.checks) {
            (None, None) if self.output == Output::Marks => Ok(unchecked_marks(given)),
            (None, None) => Ok(default_output(self.output, &given[0])),
            (Some(parts), None) => result(parts),
            (None, Some(checks)) => checks.apply(&rows, keys, None),
            (Some(parts), Some(checks)) if matches!(self.output, Output::Reason | Output::Cells) => {
                let cells = parts
                    .run(&rows, keys, |transform, rows| transform.map_or(Ok(Vec::new()), |own| own.cells(rows)))?;
                checks.apply(&rows, keys, Some(ByRules::Cells(cells)))
            }
            (Some(parts), Some(checks)) => checks.apply(&rows, keys, Some(ByRules::Result(result(parts)?))),
        }
    }
}

impl LoadedParts {
    fn new(parts: Vec<v2::Part>, spec: &CallSpec, key_types: &[DataType]) -> Result<Self> {
        let methods: Vec<&Method> = parts.iter().map(|part| method_of(part, spec)).collect::<Result<_>>()?;
        let mut pairs = pair_columns(&parts, spec).map_err(|problem| refusal(spec, problem))?;
        if spec.function.drops_rows() {
            pairs.retain(|pair| action_of(&parts[pair.part], spec) == Some(Action::Drop));
        }
        let column = |&pair: &Pair| {
            let (part, kind) = (&parts[pair.part], spec.columns[pair.in_call].kind.clone());
            LoadedColumn { pair, missing: stored_markers(part, pair.in_part, &kind), kind }
        };
        let mut loaded = Self {
            output: spec.function.output,
            columns: pairs.iter().map(column).collect(),
            groups: Vec::new(),
            transform: None,
            uses_replacements: false,
        };
        let Some(call) = pairs.first().map(|pair| call_to_run(&parts[pair.part], spec)).transpose()?.flatten() else {
            return Ok(loaded);
        };
        call.function.check_method(methods[0])?;
        loaded.uses_replacements = call.settings.given(&WITH) == Some(&Setting::Expression);
        let finds_keys = spec.table.finds_keys || parts.len() > 1;
        for (index, part) in parts.iter().enumerate() {
            let is_used = pairs.iter().any(|pair| pair.part == index);
            let groups = is_used.then(|| StoredGroups::new(&part.keys, &spec.keys, key_types, finds_keys));
            loaded.groups.push(groups.transpose().map_err(|problem| refusal(spec, problem))?.flatten());
        }
        let call = call.narrowed(&pairs.iter().map(|pair| pair.in_call).collect::<Vec<_>>());
        loaded.transform = Some(match &parts[0].body {
            Body::Detector(groups) if methods[0].is_detector() => Box::new(detection(groups, methods[0], call)?),
            _ if methods.iter().all(|method| method.is_rule()) => Box::new(rules(parts, &pairs, call)?),
            _ => return Err(refusal(spec, DAMAGED)),
        });
        Ok(loaded)
    }

    /// Calls `finish` with the transform, and with the model's columns and groups of the call's `rows`.
    fn run<'a, R>(
        &'a self,
        rows: &Rows,
        keys: &[ArrayRef],
        finish: impl FnOnce(Option<&'a dyn Transform>, &Rows) -> Result<R>,
    ) -> Result<R> {
        let column = |own: &LoadedColumn| match &own.missing[..] {
            [] => Ok(Arc::clone(&rows.columns[own.pair.in_call])),
            missing => markers_to_nulls(&own.kind, &rows.columns[own.pair.in_call], missing),
        };
        let columns: Vec<ArrayRef> = self.columns.iter().map(column).collect::<Result<_>>()?;
        let rows =
            Rows { columns: &columns, replacements: rows.replacements.filter(|_| self.uses_replacements), ..*rows };
        let Some(transform) = &self.transform else { return finish(None, &rows) };
        let find =
            |groups: &Option<StoredGroups>| groups.as_ref().map(|groups| Ok(groups.find(keys)?.into())).transpose();
        let by_part: Vec<Option<ScalarBuffer<u32>>> = self.groups.iter().map(find).collect::<Result<_>>()?;
        let by_column: Vec<_> = self.columns.iter().map(|column| by_part[column.pair.part].clone()).collect();
        finish(
            Some(transform.as_ref()),
            &Rows { groups: by_column[0].as_deref(), groups_by_column: Some(&by_column), ..rows },
        )
    }
}

/// Returns a part's method, if it is one that the call accepts.
fn method_of(part: &v2::Part, spec: &CallSpec) -> Result<&'static Method> {
    let name = &part.method;
    let Some(method) = Method::named(name) else {
        return Err(refusal(
            spec,
            format!("this release has no method '{name}', which the model uses. Upgrade to a newer release"),
        ));
    };
    if method.is_series() {
        return Err(refusal(
            spec,
            "the model is of a time series. Give it in SQL or a data frame, with the time and by of its fit",
        ));
    }
    if let Some(asked) = spec.settings.method.filter(|asked| *asked != method) {
        let problem = format!(
            "the model was fitted with method '{name}', not '{}'. Use is_outlier, outlier_score or the like without method",
            asked.name
        );
        return Err(refusal(spec, problem));
    }
    spec.function.check_method(method).map(|()| method)
}

/// Returns what `clean_outliers` does to the columns of a part. The other table functions take no action.
pub(crate) fn action_of(part: &v2::Part, spec: &CallSpec) -> Option<Action> {
    let stored = part.handling.action.as_deref().and_then(Action::from_word);
    stored.or(spec.table.action).filter(|_| spec.function.table == Some(&CLEAN))
}

/// Returns the call itself, or for a cleaned column the treatment that the part's action asks for, if it asks for one.
fn call_to_run(part: &v2::Part, spec: &CallSpec) -> Result<Option<CallSpec>> {
    if spec.function.output != Output::Cleaned {
        return Ok(Some(spec.clone()));
    }
    let Some(output) = action_of(part, spec).and_then(Output::of_action) else { return Ok(None) };
    let function = CLEAN.call(output);
    let settings = match (output, &part.handling.with) {
        (Output::Impute, None) => spec.settings.clone(),
        (Output::Impute, Some(with)) => {
            let options = [(MODEL.name, ArgValue::Varying), (WITH.name, ArgValue::Constant(with.as_str().into()))];
            Settings::new(function, 1, &options)?
        }
        _ => Settings::default(),
    };
    Ok(Some(CallSpec { function, settings, ..spec.clone() }))
}

fn detection(groups: &[Option<v2::DetectorGroup>], method: &'static Method, spec: CallSpec) -> Result<Detection> {
    let mut of_method = spec.clone();
    of_method.settings.method = Some(method);
    let model = |stored: &v2::DetectorGroup| {
        let model = GroupModel::from_stored(stored, &of_method).filter(|model| model.examples.is_some());
        model.ok_or_else(|| refusal(&spec, DAMAGED))
    };
    let models = groups.iter().map(|group| group.as_ref().map(model).transpose()).collect::<Result<_>>()?;
    Ok(Detection { spec, models, training_scores: Vec::new() })
}

/// Builds the transform of a model of rules. `spec` has one column for each of the `pairs`.
fn rules(mut parts: Vec<v2::Part>, pairs: &[Pair], spec: CallSpec) -> Result<MultiColumn> {
    let mut all = Vec::new();
    for (pair, column) in pairs.iter().zip(&spec.columns) {
        let v2::Part { columns, keys, body, handling, .. } = &mut parts[pair.part];
        let Body::Rule(rules) = body else { return Err(refusal(&spec, DAMAGED)) };
        let rule = &mut rules[pair.in_part];
        let rule = v2::RuleColumn { groups: std::mem::take(&mut rule.groups), pooled: rule.pooled.take(), ..*rule };
        let fit = StoredColumnFit::from_stored(rule).ok_or_else(|| refusal(&spec, DAMAGED))?;
        let of_column = CallSpec {
            function: spec.function,
            settings: spec.settings.clone(),
            columns: vec![column.clone()],
            keys: Vec::new(),
            chooses_columns: handling.skips_flat_groups.unwrap_or(spec.chooses_columns),
            table: Default::default(),
        };
        let change = Rescale::new(&columns[pair.in_part], &column.kind);
        all.extend(transforms(&of_column, &fit, &change, !keys.is_empty())?);
    }
    Ok(MultiColumn { spec, parts: all })
}
