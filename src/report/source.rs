//! The rows that a report is about, and helpers for querying them with SQL.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use arrow::json::ArrayWriter;
use datafusion::common::{DataFusionError, Result, exec_err, plan_err};
use datafusion::datasource::MemTable;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::rows::{ReportRows, path_literal};
use crate::common::helpers::index_or_insert;
use crate::common::names::resolve_name;
use crate::common::types::plain_type;
use crate::io::private::private_folder;
use crate::methods::METHODS;
use crate::session::{Session, Target, without_notices};

/// The options of a report. A column name matches exactly, or else the one column that differs from it only in case.
#[derive(Clone, Debug, Default)]
pub struct ReportOptions {
    /// The columns to report on. The default is every numeric column.
    pub columns: Vec<String>,
    /// The name of a univariate rule. The default is `auto`.
    pub method: Option<String>,
    /// The columns whose groups get a box plot each.
    pub by: Vec<String>,
    /// The two columns of the page's scatter plot, `x` and then `y`. By default the most correlated pairs are shown.
    pub pair: Vec<String>,
    /// The several-column method whose rows the scatter plots mark. The default is `ensemble`.
    pub detector: Option<String>,
}

pub(crate) const RULES: [&str; 7] = ["auto", "iqr", "mad", "zscore", "percentile", "adjbox", "esd"];
const DEFAULT_METHOD: &str = "auto";
const DEFAULT_DETECTOR: &str = "ensemble";
/// The most values that one query should fit on. A fit holds its columns in memory, so long columns are queried a few
/// at a time.
const VALUES_PER_QUERY: u64 = 10_000_000;
/// The most columns in one query. Planning time grows faster than the number of columns.
const COLUMNS_PER_QUERY: u64 = 32;
/// With more values than this, reading them takes far longer than planning.
const VALUES_TO_COPY: u64 = 2_000_000;
const LONGEST_CELL: usize = 200;

/// The rows of a report, with their schema and the resolved options.
#[derive(Clone)]
pub(crate) struct Source<'a> {
    pub session: Cow<'a, Session>,
    /// The SQL that follows `FROM` in the report's own queries.
    pub sql: String,
    /// The SQL that follows `FROM` in the queries that the page offers to the user.
    pub offered: String,
    _kept: Option<Arc<TempDir>>,
    pub title: String,
    pub row_count: u64,
    /// The name and type of each column. A dictionary column has the type of its values here.
    pub fields: Arc<[(String, DataType)]>,
    pub method: String,
    /// The columns that the user named, as the table spells them.
    pub named: Vec<String>,
    pub by: Vec<String>,
    pub pair: Vec<String>,
    pub detector: String,
}

#[derive(Deserialize)]
struct Single<T> {
    value: Option<T>,
}

impl<'a> Source<'a> {
    pub(crate) async fn open(session: &'a Session, rows: &ReportRows, options: &ReportOptions) -> Result<Self> {
        let ReportRows { sql: offered, title, is_query } = rows.clone();
        let (mut sql, kept) =
            (offered.clone(), is_query.then(|| private_folder("outliers-report-").map(Arc::new)).transpose()?);
        if let Some(folder) = &kept {
            let target = Target::file(folder.path().join("rows.arrow"))?;
            session.write(session.sql(&format!("SELECT * FROM {sql}")).await?, &target).await?;
            sql = path_literal(target.path());
        }
        let frame = session.sql(&format!("SELECT * FROM {sql}")).await?;
        let fields: Arc<[(String, DataType)]> = frame
            .schema()
            .fields()
            .iter()
            .map(|field| (field.name().clone(), plain_type(field.data_type()).clone()))
            .collect();
        let (named, by) = (spelled(&options.columns, &fields)?, spelled(&options.by, &fields)?);
        let method = options.method.as_deref().unwrap_or(DEFAULT_METHOD).to_lowercase();
        if !RULES.contains(&method.as_str()) {
            return plan_err!("a report needs one of these methods: {}", RULES.join(", "));
        }
        let (pair, detector) = (spelled(&options.pair, &fields)?, detector_of(options)?);
        if !matches!(pair.len(), 0 | 2) {
            return plan_err!("a scatter plot needs two different columns, as in x,y");
        }
        if let Some(other) = pair.iter().find(|name| !named.is_empty() && !named.contains(name)) {
            return plan_err!("{} is in the pair, but not among the report's columns", quoted(other));
        }
        let session = Cow::Borrowed(session);
        let mut source =
            Self { session, sql, offered, _kept: kept, title, row_count: 0, fields, method, named, by, pair, detector };
        source.row_count = source.value::<u64>("count(*)").await?.unwrap_or(0);
        if source.row_count == 0 {
            return plan_err!("{} has no rows, so there is nothing to report", source.title);
        }
        Ok(source)
    }

    /// Returns a source for queries about these columns and the keys alone. Planning takes time for each of a table's
    /// columns, so those of a wide table are copied to a small one.
    pub(crate) async fn narrowed(&self, columns: Vec<&String>) -> Result<Cow<'_, Self>> {
        let names = Vec::from_iter(BTreeSet::from_iter(columns.into_iter().chain(&self.by).map(|name| quoted(name))));
        if self.fields.len() as u64 <= 2 * COLUMNS_PER_QUERY || self.row_count * names.len() as u64 > VALUES_TO_COPY {
            return Ok(Cow::Borrowed(self));
        }
        let rows = self.session.sql(&format!("SELECT {} FROM {}", joined(names), self.sql)).await?;
        let table = MemTable::try_new(Arc::clone(rows.schema().inner()), vec![rows.collect().await?])?;
        let threads = self.session.context().copied_config().target_partitions();
        let session = Session::with_config(Session::config().with_target_partitions(threads), None)?;
        session.context().register_table("narrowed", Arc::new(table))?;
        Ok(Cow::Owned(Self { session: Cow::Owned(session), sql: "narrowed".into(), ..self.clone() }))
    }

    /// Returns a source whose queries read `sql` in place of the report's rows.
    pub(crate) fn with_rows(&self, sql: String) -> Self {
        Self { sql, ..self.clone() }
    }

    /// Returns whether the report may show a column's cells.
    pub(crate) fn may_show(&self, name: &String) -> bool {
        self.named.is_empty() || self.named.contains(name) || self.by.contains(name)
    }

    /// Runs `sql` and deserialises its rows through JSON. NaN and the infinities arrive as NULL does.
    pub(crate) async fn query<T: DeserializeOwned>(&self, sql: &str) -> Result<Vec<T>> {
        let batches = without_notices(self.session.sql(sql).await?)?.collect().await?;
        let mut writer = ArrayWriter::new(Vec::<u8>::new());
        for batch in &batches {
            writer.write(batch)?;
        }
        writer.finish()?;
        serde_json::from_slice(&writer.into_inner()).map_err(|error| DataFusionError::External(Box::new(error)))
    }

    /// Returns the value of an aggregate over all rows.
    pub(crate) async fn value<T: DeserializeOwned>(&self, aggregate: &str) -> Result<Option<T>> {
        match self.query::<Single<T>>(&format!("SELECT {aggregate} AS value FROM {}", self.sql)).await?.pop() {
            Some(single) => Ok(single.value),
            None => exec_err!("{aggregate} gave no row"),
        }
    }

    pub(crate) fn columns_per_query(&self) -> usize {
        (VALUES_PER_QUERY / self.row_count.max(1)).clamp(1, COLUMNS_PER_QUERY) as usize
    }

    pub(crate) fn type_of(&self, name: &str) -> Option<&DataType> {
        self.fields.iter().find(|(other, _)| other == name).map(|(_, data_type)| data_type)
    }

    /// Returns the `method` option as SQL to append to other arguments. It is empty for the default method, which table
    /// functions use anyway.
    pub(crate) fn method_option(&self) -> String {
        if self.method == DEFAULT_METHOD { String::new() } else { self.explicit_method_option() }
    }

    pub(crate) fn explicit_method_option(&self) -> String {
        format!(", method = '{}'", self.method.replace('\'', "''"))
    }
}

fn detector_of(options: &ReportOptions) -> Result<String> {
    let name = options.detector.as_deref().unwrap_or(DEFAULT_DETECTOR).to_lowercase();
    let known = Vec::from_iter(METHODS.iter().filter(|method| method.is_detector()).map(|method| method.name));
    if known.contains(&name.as_str()) {
        Ok(name)
    } else {
        plan_err!("a scatter plot needs one of these detectors: {}", known.join(", "))
    }
}

fn spelled(given: &[String], fields: &[(String, DataType)]) -> Result<Vec<String>> {
    let mut names: Vec<String> = Vec::new();
    for name in given {
        let Some(found) = resolve_name(name, fields.iter().map(|(field, _)| field)) else {
            let all = joined(fields.iter().map(|(field, _)| quoted(field)));
            return plan_err!("{} is not one column of the table. It has {all}", quoted(name));
        };
        index_or_insert(&mut names, found.clone(), String::eq);
    }
    Ok(names)
}

pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(crate) fn joined(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// Returns a list such as "x0, x1, x2". A query that renames the user's columns this way cannot clash with their names.
pub(crate) fn numbered(prefix: &str, count: usize) -> String {
    joined((0..count).map(|number| format!("{prefix}{number}")))
}

/// Returns a list such as "a AS x0, b AS x1".
pub(crate) fn renamed(prefix: &str, expressions: impl IntoIterator<Item = String>) -> String {
    joined(expressions.into_iter().enumerate().map(|(number, expression)| format!("{expression} AS {prefix}{number}")))
}

/// Returns an option such as ", columns = [a, b]", or an empty string if there are no names.
pub(crate) fn list_option(option: &str, names: &[String]) -> String {
    if names.is_empty() {
        return String::new();
    }
    format!(", {option} = [{}]", joined(names.iter().map(|name| quoted(name))))
}

pub(crate) fn as_double(name: &str) -> String {
    format!("CAST({} AS DOUBLE)", quoted(name))
}

pub(crate) fn as_short_text(expression: &str) -> String {
    format!("left(TRY_CAST({expression} AS VARCHAR), {LONGEST_CELL})")
}

/// Returns a SQL literal for the finite double that is nearest to `value`.
pub(crate) fn literal(value: f64) -> String {
    format!("({:e})", value.clamp(f64::MIN, f64::MAX))
}

/// Returns a SQL `BETWEEN` condition. It is false for NaN and the infinities, whatever the bounds are.
pub(crate) fn between(expression: &str, lower: f64, upper: f64) -> String {
    format!("({expression} BETWEEN {} AND {})", literal(lower), literal(upper))
}

pub(crate) fn is_finite(expression: &str) -> String {
    between(expression, f64::MIN, f64::MAX)
}
