//! The table functions, as plans of row functions. SQL and data frames both come here.

mod arguments;

use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::datatypes::Field;
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::{Column, Result, ScalarValue, UnnestOptions};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, lit, when};

use crate::catalog::functions::{Function, Output, TableFunction};
use crate::catalog::settings::Settings;
use crate::catalog::tables::{CLEAN, DETECT, SUMMARY};
use crate::engine::fit_plan::plan::FitPlan;
use crate::engine::spec::CallSpec;
use crate::engine::univariate::summary::cell_names;
use crate::engine::{fit_plan, spec};
use crate::planner::call::Call;
use crate::planner::validate::check_options;
use arguments::Arguments;

/// Builds the logical plan of a table function. `options` holds each option's name and value as they were typed.
pub(crate) fn plan(
    function: &'static TableFunction,
    input: LogicalPlan,
    options: Vec<(String, Expr)>,
) -> Result<LogicalPlan> {
    let arguments = Arguments::read(function, &input, options)?;
    let table = Table { input, arguments };
    match function.name {
        name if name == DETECT.name => table.detect(),
        name if name == CLEAN.name => table.clean(),
        _ => table.summarise(),
    }
}

struct Table {
    input: LogicalPlan,
    arguments: Arguments,
}

impl Table {
    fn detect(self) -> Result<LogicalPlan> {
        let mut exprs = self.outputs(|_, value| Ok(value))?;
        for (name, output) in
            [("is_outlier", Output::Flag), ("outlier_score", Output::Score), ("outlier_reason", Output::Reason)]
        {
            exprs.push(self.over_all(DETECT.call(output))?.into_scalar().alias(self.new_name(name)?));
        }
        LogicalPlanBuilder::from(self.input).project(exprs)?.build()
    }

    fn clean(self) -> Result<LogicalPlan> {
        let Some(output) = self.arguments.treatment else {
            let (is_outlier, exprs) =
                (self.over_all(CLEAN.call(Output::Flag))?.into_scalar(), self.outputs(|_, value| Ok(value))?);
            return LogicalPlanBuilder::from(self.input).filter(!is_outlier)?.project(exprs)?.build();
        };
        let treated =
            |position: usize, value: Expr| Ok(self.call(CLEAN.call(output), vec![(position, value)])?.into_scalar());
        if !self.arguments.audit {
            let exprs = self.outputs(treated)?;
            return LogicalPlanBuilder::from(self.input).project(exprs)?.build();
        }
        // The treated values get columns of their own first, so that each is computed and counted once.
        let temporary = |index: usize| Expr::Column(Column::new_unqualified(format!("__treated_{index}")));
        let mut with_treated: Vec<Expr> = self.input.schema().columns().into_iter().map(Expr::Column).collect();
        let mut exprs = self.outputs(|index, _| Ok(temporary(index)))?;
        for &index in &self.arguments.columns {
            with_treated.push(treated(index, self.value(index)?)?.alias(temporary(index).schema_name().to_string()));
            let original = Expr::Column(self.column(index));
            let is_changed = binary_expr(temporary(index), Operator::IsDistinctFrom, original.clone());
            let name = self.new_name(&format!("{}_original", self.field(index).name()))?;
            exprs.push(when(is_changed, original).end()?.alias(name));
        }
        LogicalPlanBuilder::from(self.input).project(with_treated)?.project(exprs)?.build()
    }

    /// Plans the summary as one aggregate that returns all its rows as a list, which is then unnested.
    fn summarise(self) -> Result<LogicalPlan> {
        const ROWS: &str = "__summary";
        let call = self.over_all(SUMMARY.call(Output::Summary))?;
        let key_names: Vec<String> = call.shape.key_names().map(String::from).collect();
        let no_rows = if key_names.is_empty() { self.summary_of_no_rows()? } else { ScalarValue::Null };
        let rows = Expr::Column(Column::new_unqualified(ROWS));
        let mut exprs = Vec::new();
        for (number, name) in key_names.iter().enumerate() {
            let name = if cell_names(self.arguments.details).any(|cell| cell == name) {
                format!("by_{name}")
            } else {
                name.clone()
            };
            exprs.push(get_field(rows.clone(), number.to_string()).alias(name));
        }
        exprs.extend(
            cell_names(self.arguments.details)
                .map(|name| get_field(rows.clone(), name).alias(format!("{}{name}", self.arguments.prefix))),
        );
        LogicalPlanBuilder::from(self.input)
            .aggregate(Vec::<Expr>::new(), [call.into_expr()?.alias(ROWS)])?
            .project([when(rows.clone().is_null(), lit(no_rows)).otherwise(rows)?.alias(ROWS)])?
            .unnest_column_with_options(Column::new_unqualified(ROWS), UnnestOptions::new().with_preserve_nulls(false))?
            .project(exprs)?
            .build()
    }

    /// Computes the summary of an empty input. The aggregate is then NULL, but each column must still be listed.
    fn summary_of_no_rows(&self) -> Result<ScalarValue> {
        let (function, fields) =
            (SUMMARY.call(Output::Summary), || self.arguments.columns.iter().map(|&index| self.field(index)));
        let spec = CallSpec {
            function,
            settings: Settings::new(function, 1, &[])?,
            columns: fields()
                .map(|field| spec::Column::new(function, field.name(), field.data_type()))
                .collect::<Result<_>>()?,
            keys: Vec::new(),
            chooses_columns: self.arguments.chooses_columns,
        };
        let mut fit_plan = FitPlan::default();
        fit_plan.add(
            spec,
            fit_plan::arguments::Arguments {
                columns: (0..self.arguments.columns.len()).collect(),
                ..Default::default()
            },
        )?;
        let empty = fields().map(|field| new_empty_array(field.data_type())).collect();
        ScalarValue::try_from_array(&Arc::new(fit_plan).aggregate([Ok(empty)])?, 0)
    }

    fn column(&self, index: usize) -> Column {
        self.input.schema().qualified_field(index).into()
    }

    fn field(&self, index: usize) -> &Field {
        self.input.schema().field(index)
    }

    /// Returns a column with its missing-value markers turned into NULL.
    fn value(&self, index: usize) -> Result<Expr> {
        let (column, data_type) = (Expr::Column(self.column(index)), self.field(index).data_type());
        let markers: Vec<Expr> = self.arguments.missing.get(&index).into_iter().flatten().cloned().map(lit).collect();
        if markers.is_empty() {
            return Ok(column);
        }
        when(column.clone().in_list(markers, false), lit(ScalarValue::try_from(data_type)?)).otherwise(column)
    }

    /// Returns every input column under its own name, with `change` applied to the selected ones.
    fn outputs(&self, change: impl Fn(usize, Expr) -> Result<Expr>) -> Result<Vec<Expr>> {
        let output = |index: usize| {
            let Column { relation, name, .. } = self.column(index);
            let value = self.value(index)?;
            match if self.arguments.columns.contains(&index) { change(index, value)? } else { value } {
                Expr::Column(column) if column == self.column(index) => Ok(Expr::Column(column)),
                changed => Ok(changed.alias_qualified_with_metadata(
                    relation,
                    name,
                    Some(FieldMetadata::from(self.field(index).metadata())),
                )),
            }
        };
        (0..self.input.schema().fields().len()).map(output).collect()
    }

    fn over_all(&self, function: &'static Function) -> Result<Call> {
        self.call(
            function,
            self.arguments.columns.iter().map(|&index| Ok((index, self.value(index)?))).collect::<Result<_>>()?,
        )
    }

    fn call(&self, function: &'static Function, values: Vec<(usize, Expr)>) -> Result<Call> {
        let columns = values.into_iter().map(|(index, value)| (self.field(index).name().clone(), value));
        let mut call = Call::new(function, columns, self.arguments.for_the_method.clone())?;
        call.shape.chooses_columns = self.arguments.chooses_columns;
        check_options(&call, self.input.schema())?;
        Ok(call)
    }

    fn new_name(&self, name: &str) -> Result<String> {
        let name = format!("{}{name}", self.arguments.prefix);
        if self.input.schema().has_column_with_unqualified_name(&name) {
            return self.arguments.function.refuse(format!(
                "the table already has a column {name}. Add prefix = 'new_' to rename the added ones"
            ));
        }
        Ok(name)
    }
}
