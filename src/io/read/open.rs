//! Opens a table's files with the reader for their format.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use datafusion::common::Result;
use tempfile::NamedTempFile;

use super::options::ReadOptions;
use super::reader::{Opened, Reader, cannot_read};
use super::{columnar, csv, json, xlsx};
use crate::exec::checked_scan::{changed, damaged};
use crate::io::file_format::FileKind;
use crate::io::remote::network;

impl Reader {
    /// Opens the files. Fails if one changes meanwhile, since a truncated file can just seem to have fewer rows.
    pub(crate) fn open(mut self, kind: FileKind) -> Result<Opened> {
        let files = self.files.clone();
        let opened = catch_unwind(AssertUnwindSafe(|| {
            let opened = self.read(kind)?;
            let of_parsed = self.cache.mean_cell_bytes() * opened.table.schema().fields().len();
            Ok(Opened { row_bytes: opened.row_bytes.max(of_parsed), ..opened })
        }));
        match files.iter().find(|file| !file.is_unchanged()) {
            Some(file) => changed(&file.name),
            None => opened.unwrap_or_else(|panic| Err(cannot_read(&files[0].name, &damaged(&*panic)))),
        }
    }

    fn read(&mut self, kind: FileKind) -> Result<Opened> {
        // Only Parquet can be read in parts. The other formats are parsed once, from a copy that lasts as long as that.
        let copies = self.each_file(|_, file| {
            let Some(remote) = file.remote.as_ref().filter(|_| kind != FileKind::Parquet) else { return Ok(None) };
            let mut copy = NamedTempFile::new()?;
            network::wait(remote.download(&mut copy, &self.cancellation))?;
            Ok(Some(copy.into_temp_path()))
        })?;
        for (file, copy) in self.files.iter_mut().zip(&copies) {
            copy.iter().for_each(|copy| file.path = copy.to_path_buf());
        }
        match kind {
            FileKind::Parquet | FileKind::Arrow => columnar::open(self, kind),
            FileKind::Json | FileKind::JsonLines => Ok(Opened::new(Arc::new(json::open(self)?), Vec::new())),
            FileKind::Csv | FileKind::Tsv => csv::open(self),
            FileKind::Xlsx => {
                let sheets = self.each_file(|_, file| xlsx::as_csv(self, file))?;
                self.files.iter_mut().zip(&sheets).for_each(|(file, sheet)| file.path = sheet.path().into());
                let decimal = self.options.decimal.or(Some(b'.'));
                self.options = ReadOptions {
                    kind: Some(kind),
                    delimiter: Some(xlsx::DELIMITER),
                    pad_rows: true,
                    decimal,
                    ..self.options.clone()
                };
                csv::open(self)
            }
        }
    }
}
