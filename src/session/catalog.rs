//! The session's tables. Those that are files are opened when first used, and again when the files have changed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::SystemTime;
use std::{fmt, io};

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common::{Result, exec_err};
use datafusion::datasource::TableType;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion_outliers_kernels::cancel::{CancelOnDrop, CancellationToken};
use tempfile::NamedTempFile;

use super::snapshot::Snapshot;
use crate::common::helpers::locked;
use crate::common::names::resolve_name;
use crate::common::threads::{blocking_pool, on_pool, shared_pool};
use crate::io::file_format::{Compression, FileKind, STANDARD_INPUT};
use crate::io::progress::ProgressReporter;
use crate::io::read::listing::{FileEntry, list};
use crate::io::read::reader::{Opened, Reader, TextColumn, cannot_read};
use crate::io::read::source::Source;
use crate::io::remote::stores::Stores;

/// How many opened tables are cached, in addition to one for each named table. Each can hold parsed rows, so a long
/// session must evict some.
const MAX_OPENED: usize = 16;
/// Reading a remote footer is nearly all waiting, so more are read at once than there are cores.
const MAX_FOOTERS_AT_ONCE: usize = 16;

#[derive(Clone)]
enum Entry {
    Table(Arc<dyn TableProvider>),
    Files { source: Box<Source>, is_listed: bool },
}

struct Kept {
    source: Source,
    files: Vec<FileEntry>,
    opened: Arc<Opened>,
}

/// While this lives, its table is found at once, without listing its files again.
pub(crate) struct HeldTable {
    source: Source,
    table: Arc<dyn TableProvider>,
}

/// The session's default schema, which holds registered tables and opens tables of files on demand.
pub(crate) struct Catalog {
    entries: Mutex<BTreeMap<String, Entry>>,
    /// The cache of opened tables, with the most recently used last.
    opened: Mutex<Vec<Kept>>,
    /// The tables of files that the statements being planned have opened.
    held: Mutex<Vec<Weak<HeldTable>>>,
    pipes: Mutex<BTreeMap<PathBuf, Arc<NamedTempFile>>>,
    reporter: Arc<ProgressReporter>,
    runtime: Arc<RuntimeEnv>,
    pub stores: Arc<Stores>,
    threads: usize,
}

impl Catalog {
    pub(crate) fn new(
        reporter: Arc<ProgressReporter>,
        runtime: Arc<RuntimeEnv>,
        stores: Arc<Stores>,
        threads: usize,
    ) -> Self {
        Self {
            entries: Mutex::default(),
            opened: Mutex::default(),
            held: Mutex::default(),
            pipes: Mutex::default(),
            reporter,
            runtime,
            stores,
            threads,
        }
    }

    /// Adds a named table of files. Fails if a local path has nothing to read, or if the name is taken.
    pub(crate) fn add(&self, name: &str, source: Source) -> Result<()> {
        if source.is_on_disk() {
            list(&source.path, source.options.kind).map_err(|error| cannot_read(&source.path, &error))?;
        }
        if self.table_exist(name) {
            return exec_err!(
                "two tables are named {name}. Give one another name, as in other={}",
                source.path.display()
            );
        }
        locked(&self.entries).insert(name.into(), Entry::Files { source: source.into(), is_listed: true });
        Ok(())
    }

    pub(crate) fn add_unlisted(&self, name: &str, source: Source) {
        locked(&self.entries).insert(name.into(), Entry::Files { source: source.into(), is_listed: false });
    }

    /// Returns the text columns of the opened tables, starting with the most recently used table.
    pub(crate) fn text_columns(&self) -> Vec<TextColumn> {
        locked(&self.opened).iter().rev().flat_map(|kept| kept.opened.text_columns.clone()).collect()
    }

    /// Returns the column names of the listed tables, as far as they are known without parsing a large file.
    pub(crate) async fn known_columns(&self) -> Vec<String> {
        let mut tables: Vec<_> = locked(&self.opened).iter().map(|kept| Arc::clone(&kept.opened.table)).collect();
        let entries: Vec<Entry> = locked(&self.entries).values().cloned().collect();
        for entry in entries {
            match entry {
                Entry::Table(table) => tables.push(table),
                Entry::Files { source, is_listed: true } if source.is_on_disk() => {
                    let is_quick = |(files, kind): (Vec<FileEntry>, FileKind)| {
                        kind == FileKind::Parquet || files.iter().map(|file| file.size).sum::<u64>() < 1 << 25
                    };
                    if list(&source.path, source.options.kind).is_ok_and(is_quick) {
                        tables.extend(self.open(*source).await);
                    }
                }
                Entry::Files { .. } => {}
            }
        }
        tables
            .iter()
            .flat_map(|table| table.schema().fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>())
            .collect()
    }

    /// Opens a table of files for the planning of a statement, which asks for it several times and cannot always wait.
    pub(crate) async fn hold(&self, name: &str) -> Result<Option<Arc<HeldTable>>> {
        let Some((_, Entry::Files { source, .. })) = self.find(name) else { return Ok(None) };
        let table = Arc::new(HeldTable { table: self.open(*source.clone()).await?, source: *source });
        let mut held = locked(&self.held);
        held.retain(|other| other.strong_count() > 0);
        held.push(Arc::downgrade(&table));
        Ok(Some(table))
    }

    pub(crate) fn exact_name(&self, name: &str) -> Option<String> {
        self.find(name).map(|(found, _)| found)
    }

    /// Looks up a table. Listed names also match in another case, because an unquoted name arrives in lower case. Paths
    /// match only exactly.
    fn find(&self, name: &str) -> Option<(String, Entry)> {
        let entries = locked(&self.entries);
        let names = entries.iter().filter(|(known, entry)| *known == name || entry.is_listed()).map(|(known, _)| known);
        resolve_name(name, names).map(|found| (found.clone(), entries[found].clone()))
    }

    async fn open(&self, mut source: Source) -> Result<Arc<dyn TableProvider>> {
        let is_pipe = source.is_pipe();
        let listed = if is_pipe { self.copy_of_pipe(&mut source).await } else { source.list(&self.stores).await };
        let (files, kind) = listed.map_err(|error| cannot_read(&source.path, &error))?;
        let listed_at = SystemTime::now();
        let earlier =
            locked(&self.opened).extract_if(.., |kept| kept.source == source).last().filter(|kept| kept.files == files);
        let opened = match earlier {
            Some(kept) => kept.opened,
            None => {
                let is_remote = files.iter().any(|file| file.remote.is_some());
                let pool = match (is_remote, kind) {
                    (true, FileKind::Parquet) => blocking_pool(files.len().min(MAX_FOOTERS_AT_ONCE))?,
                    (true, _) => blocking_pool(self.threads)?,
                    (false, _) => shared_pool(self.threads)?,
                };
                let guard = CancelOnDrop(CancellationToken::default());
                let (files, options, reporter, cancellation) =
                    (files.clone(), source.options.clone(), Arc::clone(&self.reporter), guard.cancellation());
                let runtime = Arc::clone(&self.runtime);
                let open = move || Reader::new(files, options, &runtime, reporter, cancellation).open(kind);
                Arc::new(on_pool(pool, open).await?)
            }
        };
        let most = MAX_OPENED + self.table_names().len();
        let table = match is_pipe {
            true => Arc::clone(&opened.table),
            false => Arc::new(Snapshot {
                table: Arc::clone(&opened.table),
                file_metadata: opened.file_metadata.clone(),
                row_bytes: opened.row_bytes,
                source: source.clone(),
                files: files.clone(),
                stores: Arc::clone(&self.stores),
                checked_at: Mutex::new(listed_at),
            }),
        };
        let mut all = locked(&self.opened);
        all.push(Kept { source, files, opened });
        if all.len() > most {
            all.remove(0);
        }
        Ok(table)
    }

    /// Copies a pipe to a temporary file, once. A pipe has no file extension, so its first bytes decide the format.
    async fn copy_of_pipe(&self, source: &mut Source) -> Result<(Vec<FileEntry>, FileKind)> {
        let known = locked(&self.pipes).get(&source.path).cloned();
        let copy = match known {
            Some(copy) => copy,
            None => {
                let copy = Arc::new(NamedTempFile::new()?);
                let (path, mut file) = (source.path.clone(), copy.reopen()?);
                let fill = move || match path.to_str() {
                    Some(STANDARD_INPUT) => Ok(io::copy(&mut io::stdin(), &mut file)?),
                    _ => Ok(io::copy(&mut File::open(path)?, &mut file)?),
                };
                on_pool(blocking_pool(1)?, fill).await?;
                locked(&self.pipes).insert(source.path.clone(), Arc::clone(&copy));
                copy
            }
        };
        let mut start = Vec::new();
        copy.reopen()?.take(6).read_to_end(&mut start)?;
        let (kind, compression) = match start.trim_ascii_start() {
            [b'P', b'A', b'R', b'1', ..] => (FileKind::Parquet, None),
            b"ARROW1" | [0xff, 0xff, 0xff, 0xff, ..] => (FileKind::Arrow, None),
            [b'P', b'K', 3, 4, ..] => (FileKind::Xlsx, None),
            [b'{', ..] | [b'[', b'{' | b'\n' | b'\r', ..] => (FileKind::Json, None),
            [0x1f, 0x8b, ..] => (FileKind::Csv, Some(Compression::Gzip)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => (FileKind::Csv, Some(Compression::Zstd)),
            _ => (FileKind::Csv, None),
        };
        source.options.compression = source.options.compression.or(compression);
        let name = if source.path == Path::new(STANDARD_INPUT) { "stdin".into() } else { source.path.clone() };
        Ok((vec![FileEntry { name, ..FileEntry::new(copy.path(), copy.path())? }], source.options.kind.unwrap_or(kind)))
    }
}

impl Entry {
    fn is_listed(&self) -> bool {
        !matches!(self, Self::Files { is_listed: false, .. })
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.table_names()).finish()
    }
}

#[async_trait]
impl SchemaProvider for Catalog {
    fn table_names(&self) -> Vec<String> {
        locked(&self.entries).iter().filter(|(_, entry)| entry.is_listed()).map(|(name, _)| name.clone()).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        match self.find(name) {
            Some((_, Entry::Table(table))) => Ok(Some(table)),
            Some((_, Entry::Files { source, .. })) => {
                let held =
                    locked(&self.held).iter().rev().filter_map(Weak::upgrade).find(|held| held.source == *source);
                match held {
                    Some(held) => Ok(Some(Arc::clone(&held.table))),
                    None => self.open(*source).await.map(Some),
                }
            }
            None => Ok(None),
        }
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        Ok(self
            .find(name)
            .map(|(_, entry)| if let Entry::Table(table) = entry { table.table_type() } else { TableType::Base }))
    }

    fn register_table(&self, name: String, table: Arc<dyn TableProvider>) -> Result<Option<Arc<dyn TableProvider>>> {
        if self.table_exist(&name) {
            return exec_err!("the table {name} already exists");
        }
        locked(&self.entries).insert(name, Entry::Table(table));
        Ok(None)
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        Ok(match self.find(name).and_then(|(found, _)| locked(&self.entries).remove(&found)) {
            Some(Entry::Table(table)) => Some(table),
            _ => None,
        })
    }

    fn table_exist(&self, name: &str) -> bool {
        self.find(name).is_some()
    }
}
