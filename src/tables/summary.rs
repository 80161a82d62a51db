//! The plan of `outlier_summary`.

use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, ScalarValue};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit, when};

use super::model::consistency_options;
use super::table::{Table, temporary, unnested, with_columns};
use crate::catalog::functions::{METHOD, Output};
use crate::catalog::settings::Settings;
use crate::catalog::tables::SUMMARY;
use crate::engine::fit_plan::arguments::Arguments;
use crate::engine::fit_plan::plan::FitPlan;
use crate::engine::spec::{CallSpec, Column, TableContext};
use crate::engine::univariate::cells::VERDICT_NAMES;
use crate::engine::univariate::summary::cell_names;
use crate::methods::univariate::auto;
use crate::planner::call::Call;

const ROWS: &str = "__summary";

impl Table {
    /// Plans the summary as one aggregate that returns all its rows as a list, which is then unnested.
    pub(super) fn summarise(mut self) -> Result<LogicalPlan> {
        let marks = self.add_marks()?;
        let mut call = match self.model {
            Some(_) => self.summary_of_verdicts(marks)?,
            None => self.call_on(Output::Summary, [self.values(&self.arguments.columns)?, marks].concat())?,
        };
        call.shape.table.marks = self.arguments.checked.len();
        call.shape.table.unchecked = self.arguments.unchecked.clone();
        let key_names: Vec<String> = call.shape.key_names().map(String::from).collect();
        let no_rows = if key_names.is_empty() { self.summary_of_no_rows()? } else { ScalarValue::Null };
        let (rows, mut exprs) = (temporary(ROWS), Vec::new());
        for (number, name) in key_names.iter().enumerate() {
            let is_taken = cell_names(self.arguments.details).any(|cell| cell == name);
            exprs.push(get_field(rows.clone(), number.to_string()).alias(if is_taken {
                format!("by_{name}")
            } else {
                name.clone()
            }));
        }
        exprs.extend(
            cell_names(self.arguments.details)
                .map(|name| get_field(rows.clone(), name).alias(format!("{}{name}", self.arguments.prefix))),
        );
        let plan = LogicalPlanBuilder::from(self.input)
            .aggregate(Vec::<Expr>::new(), [call.into_expr()?.alias(ROWS)])?
            .project([when(rows.clone().is_null(), lit(no_rows)).otherwise(rows)?.alias(ROWS)])?;
        unnested(plan, ROWS)?.project(exprs)?.build()
    }

    /// Adds the results of the consistency checks to the input, and returns the name and the marks of each checked column.
    fn add_marks(&mut self) -> Result<Vec<(String, Expr)>> {
        const MARKS: &str = "__marks";
        let checked = &self.arguments.checked;
        if checked.is_empty() {
            return Ok(Vec::new());
        }
        let call = match self.model {
            Some(_) => self.call(Output::Marks, checked)?,
            None => Call::new(
                SUMMARY.call(Output::Marks),
                self.values(checked)?,
                consistency_options(&self.arguments.for_the_method),
            )?,
        };
        self.input = with_columns(self.input.clone(), [call.into_scalar().alias(MARKS)])?;
        let marks = |(number, &index): (usize, &usize)| {
            (self.field(index).name().clone(), get_field(temporary(MARKS), number.to_string()))
        };
        Ok(checked.iter().enumerate().map(marks).collect())
    }

    /// Adds the model's verdicts to the input, and returns the call that summarises each column together with its own.
    fn summary_of_verdicts(&mut self, marks: Vec<(String, Expr)>) -> Result<Call> {
        let (mut added, mut columns) = (Vec::new(), Vec::new());
        for &index in &self.arguments.columns {
            let (name, value, verdict) =
                (self.field(index).name(), format!("__value_{index}"), format!("__verdict_{index}"));
            added.push(self.call(Output::Cleaned, &[index])?.into_scalar().alias(&value));
            added.push(self.call(Output::Verdict, &[index])?.into_scalar().alias(&verdict));
            columns.push((name.clone(), temporary(&value)));
            columns.extend(VERDICT_NAMES.map(|field| (name.clone(), get_field(temporary(&verdict), field))));
        }
        self.input = with_columns(self.input.clone(), added)?;
        let keys = self.arguments.for_the_method.iter().filter(|(name, _)| name == "by").cloned();
        // No rule is fitted here, but a call of several columns would default to a detector.
        let options = keys.chain([(METHOD.name.into(), lit(auto::METHOD.name))]).collect();
        let mut call = Call::new(SUMMARY.call(Output::Summary), [columns, marks].concat(), options)?;
        call.shape.table.has_verdicts = true;
        Ok(call)
    }

    /// Computes the summary of an empty input. The aggregate is then NULL, but each column must still be listed.
    fn summary_of_no_rows(&self) -> Result<ScalarValue> {
        let (function, marks) = (SUMMARY.call(Output::Summary), self.arguments.checked.len());
        let of_marks =
            self.arguments.checked.iter().map(|&index| Field::new(self.field(index).name(), DataType::Float64, true));
        let fields =
            Vec::from_iter(self.arguments.columns.iter().map(|&index| self.field(index).clone()).chain(of_marks));
        let spec = CallSpec {
            function,
            settings: Settings::new(function, 1, &[])?,
            columns: fields
                .iter()
                .map(|field| Column::new(function, None, field.name(), field.data_type()))
                .collect::<Result<_>>()?,
            keys: Vec::new(),
            chooses_columns: self.arguments.chooses_columns,
            table: TableContext { unchecked: self.arguments.unchecked.clone(), marks, ..TableContext::default() },
        };
        let mut fit_plan = FitPlan::default();
        fit_plan.add(spec, Arguments { columns: (0..fields.len()).collect(), ..Default::default() })?;
        let empty = fields.iter().map(|field| new_empty_array(field.data_type())).collect();
        ScalarValue::try_from_array(&Arc::new(fit_plan).aggregate([Ok(empty)])?, 0)
    }
}
