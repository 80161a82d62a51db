//! The table functions, as plans of row functions. SQL and data frames both come here.
//!
//! `Arguments` holds the options that decide the plan, and `Table` makes the calls. With `rules` or `model`, and in
//! `outlier_cells`, those calls apply a model. Otherwise each fits for itself.

mod arguments;
mod model;
mod reader;
mod rules;
mod summary;
mod table;

use datafusion::common::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, cast, when};

use crate::catalog::functions::{Output, TableFunction};
use crate::catalog::tables::{CELLS, CLEAN, DESCRIBE, DETECT, EVENTS, FIT};
use crate::engine::series::verdicts::{BAND_NAMES, EVENT_NAMES};
use crate::engine::transform::cells::CELL_NAMES;
use crate::exec::signature::Role;
use crate::methods::choices::Action;
use arguments::Arguments;
use rules::NamedOptions;
use table::{Table, temporary, unnested, with_columns};

/// Builds the logical plan of a table function.
pub(crate) fn plan(function: &'static TableFunction, input: LogicalPlan, options: NamedOptions) -> Result<LogicalPlan> {
    if function == &DESCRIBE {
        return model::describe(input, &options);
    }
    let arguments = Arguments::read(function, &input, options)?;
    let table = Table { width: input.schema().fields().len(), input, arguments, model: None };
    match function {
        _ if function == &FIT => table.fit(),
        _ if function == &DETECT => table.with_model()?.detect(),
        _ if function == &CLEAN => table.with_model()?.clean(),
        _ if function == &CELLS => table.with_model()?.cells(),
        _ if function == &EVENTS => table.events(),
        _ => table.with_model()?.summarise(),
    }
}

impl Table {
    fn detect(self) -> Result<LogicalPlan> {
        let mut exprs = self.outputs(|index| self.value(index))?;
        for (name, output) in
            [("is_outlier", Output::Flag), ("outlier_score", Output::Score), ("outlier_reason", Output::Reason)]
        {
            let name = self.new_name(name, |name| self.has_column(name))?;
            exprs.push(self.call(output, &self.arguments.columns)?.into_scalar().alias(name));
        }
        for &index in self.arguments.columns.iter().filter(|_| self.arguments.has_time()) {
            let band = self.call(Output::Band, &[index])?.into_scalar();
            for part in BAND_NAMES {
                let name =
                    self.new_name(&format!("{}_{part}", self.field(index).name()), |name| self.has_column(name))?;
                exprs.push(get_field(band.clone(), part).alias(name));
            }
        }
        LogicalPlanBuilder::from(self.input).project(exprs)?.build()
    }

    /// Plans `outlier_events` as a list of the incidents that start in each row, which is unnested and sorted.
    fn events(self) -> Result<LogicalPlan> {
        const LISTS: &str = "__events";
        let call = self.call(Output::Events, &self.arguments.columns)?;
        let names = Vec::from_iter(call.shape.key_names().map(String::from));
        let keys = call.arguments_with(|role| matches!(role, Role::Key(_))).zip(&names);
        let keys = Vec::from_iter(keys.map(|(key, name)| key.clone().alias(name)));
        let mut exprs = Vec::from_iter(names.iter().map(|name| temporary(name)));
        let mut order = exprs.clone();
        for part in EVENT_NAMES {
            let name = self.new_name(part, |name| names.iter().any(|key| key == name))?;
            exprs.push(get_field(temporary(LISTS), part).alias(name));
        }
        order.extend(
            ["start_time", "column_name", "end_time"]
                .map(|part| temporary(&format!("{}{part}", self.arguments.prefix))),
        );
        let plan =
            LogicalPlanBuilder::from(self.input).project(keys.into_iter().chain([call.into_scalar().alias(LISTS)]))?;
        unnested(plan, LISTS)?.project(exprs)?.sort_by(order)?.build()
    }

    fn clean(self) -> Result<LogicalPlan> {
        let (columns, mut input) = (&self.arguments.columns, self.input.clone());
        // A stored model may hold any action for any of its columns.
        let is_stored = self.model.as_ref().is_some_and(|model| !model.is_own);
        let drops = |index: usize| self.arguments.action_for(index) == Some(Action::Drop);
        if is_stored || columns.iter().any(|&index| drops(index)) {
            input =
                LogicalPlanBuilder::from(input).filter(!self.call(Output::Flag, columns)?.into_scalar())?.build()?;
        }
        let treatment = |index: usize| match self.model {
            Some(_) => (is_stored || !drops(index)).then_some(Output::Cleaned),
            None => self.arguments.action.and_then(Output::of_action),
        };
        let treated = |index: usize| match treatment(index) {
            Some(output) => Ok(self.call(output, &[index])?.into_scalar()),
            None => self.value(index),
        };
        if !self.arguments.audit {
            return LogicalPlanBuilder::from(input).project(self.outputs(treated)?)?.build();
        }
        // The treated values get columns of their own first, so that each is computed and counted once.
        let name_of_treated = |index: usize| format!("__treated_{index}");
        let (mut added, mut exprs) = (Vec::new(), self.outputs(|index| Ok(temporary(&name_of_treated(index))))?);
        for &index in columns {
            added.push(treated(index)?.alias(name_of_treated(index)));
            let original = Expr::Column(self.column(index));
            let is_changed =
                binary_expr(temporary(&name_of_treated(index)), Operator::IsDistinctFrom, original.clone());
            let name =
                self.new_name(&format!("{}_original", self.field(index).name()), |name| self.has_column(name))?;
            exprs.push(when(is_changed, original).end()?.alias(name));
        }
        LogicalPlanBuilder::from(with_columns(input, added)?).project(exprs)?.build()
    }

    /// Plans `outlier_cells` as a list of cells for each row, which is numbered and then unnested.
    fn cells(self) -> Result<LogicalPlan> {
        const LISTS: &str = "__cells";
        const NUMBER: &str = "__row";
        let kept: Vec<Expr> = self.arguments.keep.iter().map(|&index| Expr::Column(self.column(index))).collect();
        let is_kept = |name: &str| self.arguments.keep.iter().any(|&index| self.field(index).name() == name);
        let number = cast(temporary(NUMBER), arrow::datatypes::DataType::Int64);
        let mut exprs = [vec![number.alias(self.new_name("row", is_kept)?)], kept.clone()].concat();
        for name in CELL_NAMES {
            exprs.push(get_field(temporary(LISTS), name).alias(self.new_name(name, is_kept)?));
        }
        let lists = self.call(Output::Cells, &self.arguments.columns)?.into_scalar().alias(LISTS);
        let plan = LogicalPlanBuilder::from(self.input)
            .project(kept.into_iter().chain([lists]))?
            .window([row_number().alias(NUMBER)])?;
        unnested(plan, LISTS)?.project(exprs)?.build()
    }
}
