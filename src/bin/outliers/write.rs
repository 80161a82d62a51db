//! Writing files so that a failure leaves the old ones whole: beside the target, then renamed.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, UInt64Type};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use datafusion::dataframe::DataFrame;
use datafusion::datasource::file_format::format_as_file_type;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::CopyTo;
use datafusion::logical_expr::{ColumnarValue, Expr, LogicalPlan, LogicalPlanBuilder, Volatility, create_udf};
use tempfile::TempDir;
use url::Url;

use crate::print::{Format, in_order, print};
use crate::tables::{Kind, file_url};

/// Returns how many rows were written.
pub async fn result_to_file(result: DataFrame, path: &Path) -> Result<u64> {
    let format = match Kind::of(path) {
        Some(Kind::Csv) => Format::Csv,
        Some(Kind::Tsv) => Format::Tsv,
        Some(Kind::Json) => Format::Json,
        Some(Kind::JsonLines) => Format::Ndjson,
        binary => {
            let (state, plan) = result.into_parts();
            if matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_)) {
                return exec_err!("a plan can be written only as text. Name a .csv or .json file");
            }
            let name = if binary == Some(Kind::Arrow) { "arrow" } else { "parquet" };
            let format = state
                .get_file_format_factory(name)
                .ok_or_else(|| exec_datafusion_err!("there is no writer for {name}"))?;
            let target = path.to_string_lossy().into_owned();
            return copy(
                state,
                CopyTo::new(Arc::new(plan), target, Vec::new(), format_as_file_type(format), Default::default()),
            )
            .await;
        }
    };
    let draft = Draft::beside(path)?;
    let mut out = BufWriter::new(File::create(&draft.path).map_err(|error| cannot_write(path, &error))?);
    let rows = print(in_order(result).await?, format, &mut out).await?;
    out.flush()?;
    draft.publish()?;
    Ok(rows as u64)
}

/// Returns how many rows were written.
pub async fn copy(state: SessionState, mut copy: CopyTo) -> Result<u64> {
    let is_folder = copy.output_url.ends_with(std::path::is_separator)
        || !copy.partition_by.is_empty()
        || Path::new(&copy.output_url).extension().is_none();
    let target = match Url::parse(&copy.output_url).ok().filter(|_| copy.output_url.contains("://")) {
        Some(url) => {
            url.to_file_path().map_err(|()| exec_datafusion_err!("cannot write {url}: give a path on this machine"))?
        }
        None => PathBuf::from(&copy.output_url),
    };
    if is_folder && target.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return exec_err!(
            "the folder {} is not empty, and more files would double its rows. Remove it, or name another",
            target.display()
        );
    }
    copy.input = Arc::new(writable(Arc::unwrap_or_clone(copy.input), &copy.partition_by)?);
    let draft = Draft::beside(&target)?;
    if is_folder {
        fs::create_dir(&draft.path)?;
    }
    copy.output_url = file_url(&draft.path, is_folder)?.to_string();
    let counts = DataFrame::new(state, LogicalPlan::Copy(copy)).collect().await?;
    draft.publish()?;
    Ok(counts.iter().flat_map(|batch| batch.column(0).as_primitive::<UInt64Type>().values()).sum())
}

/// Refuses what would be written without complaint and read back as something else.
fn writable(rows: LogicalPlan, partition_by: &[String]) -> Result<LogicalPlan> {
    let (schema, mut names) = (Arc::clone(rows.schema()), HashSet::new());
    if let Some(repeated) = schema.fields().iter().find(|field| !names.insert(field.name())) {
        return exec_err!(
            "two columns are named {}, and a file keeps only one of them. Rename one with AS",
            repeated.name()
        );
    }
    let mut checked = LogicalPlanBuilder::from(rows);
    for (key, name) in schema
        .columns()
        .into_iter()
        .filter(|column| partition_by.contains(&column.name))
        .map(|key| (key.clone(), key.name))
    {
        let refuse_nulls = Arc::new(move |arguments: &[ColumnarValue]| {
            match arguments[0].to_array(1)?.as_boolean().false_count() {
                0 => Ok(arguments[0].clone()),
                _ => exec_err!(
                    "the partition key {name} is NULL in some rows, and a folder's name cannot say that. Use coalesce({name}, ...)"
                ),
            }
        });
        let check = create_udf(
            "refuse_null_keys",
            vec![DataType::Boolean],
            DataType::Boolean,
            Volatility::Volatile,
            refuse_nulls,
        );
        checked = checked.filter(check.call(vec![Expr::Column(key).is_not_null()]))?;
    }
    checked.build()
}

/// A file or folder in the making, which is removed unless it is published.
struct Draft {
    path: PathBuf,
    target: PathBuf,
    _folder: TempDir,
}

impl Draft {
    fn beside(target: &Path) -> Result<Self> {
        let start = || {
            // Through a link, the file that it points to is replaced.
            let target = target.canonicalize().or_else(|_| std::path::absolute(target))?;
            let (Some(existing), Some(name)) =
                (target.ancestors().skip(1).find(|folder| folder.exists()), target.file_name())
            else {
                return Err(io::ErrorKind::InvalidFilename.into());
            };
            if target.exists() && !target.is_file() && !target.is_dir() {
                return Err(io::Error::other("it is not a regular file"));
            }

            let folder = tempfile::Builder::new().prefix(".outliers-").tempdir_in(existing)?;
            Ok(Self { path: folder.path().join(name), target, _folder: folder })
        };
        start().map_err(|error| cannot_write(target, &error))
    }

    fn publish(self) -> Result<()> {
        let replace = || {
            if self.path.is_file() {
                File::options().write(true).open(&self.path)?.sync_all()?;
            }
            if let Ok(old) = self.target.metadata() {
                fs::set_permissions(&self.path, old.permissions())?;
            }
            self.target.parent().map(fs::create_dir_all).transpose()?;
            fs::rename(&self.path, &self.target)
        };
        replace().map_err(|error| cannot_write(&self.target, &error))
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> DataFusionError {
    exec_datafusion_err!("cannot write {}: {error}", path.display())
}
