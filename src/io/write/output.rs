//! One file of any format, while it is written.

use std::fs::File;
use std::io;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};

use super::arrow_file::ArrowWriter;
use super::parquet::splice::Splice;
use super::parquet::writer::ParquetWriter;
use super::reopening_file::ReopeningFile;
use super::target::Target;
use super::text::TextWriter;
use super::xlsx::XlsxWriter;
use crate::exec::budget::limit_of;
use crate::io::file_format::FileKind;

/// An output file that is being written.
pub(crate) struct Output {
    path: PathBuf,
    writer: Writer,
}

enum Writer {
    Text(TextWriter<ReopeningFile>),
    Parquet(Box<ParquetWriter>),
    Arrow(Box<ArrowWriter<ReopeningFile>>),
    Xlsx(Box<XlsxWriter<ReopeningFile>>),
}

impl Output {
    /// Creates the file. If `is_first` is false, it will later be appended to another file.
    pub(crate) fn new(
        path: PathBuf,
        target: &Target,
        schema: SchemaRef,
        context: &TaskContext,
        is_first: bool,
    ) -> Result<Self> {
        // Two keys that differ only in case can be one folder.
        File::create_new(&path)?;
        let (out, config) = (ReopeningFile::new(path.clone()), context.session_config());
        let schema = Arc::new(schema.as_ref().clone().with_metadata(target.file_metadata.clone()));
        let threads = config.target_partitions();
        let writer = match (target.syntax(), target.kind) {
            (Some(syntax), _) => Writer::Text(TextWriter::new(
                out,
                syntax,
                target.compression.map(|codec| (codec, target.compression_level)),
                schema,
                is_first,
                threads,
            )),
            (None, FileKind::Parquet) => Writer::Parquet(Box::new(ParquetWriter::new(
                out,
                &schema,
                &target.parquet_options(context),
                threads,
                limit_of(context.memory_pool().as_ref()),
            )?)),
            (None, FileKind::Xlsx) => Writer::Xlsx(Box::new(XlsxWriter::new(out, &schema)?)),
            (None, _) => Writer::Arrow(Box::new(ArrowWriter::new(out, &schema)?)),
        };
        Ok(Self { path, writer })
    }

    /// Whether files of this target can be written apart, and then appended to one another.
    pub(crate) fn can_append(target: &Target) -> bool {
        !matches!(target.kind, FileKind::Arrow | FileKind::Json | FileKind::Xlsx)
    }

    pub(crate) async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        match &mut self.writer {
            Writer::Text(writer) => writer.write(batch).await,
            Writer::Parquet(writer) => writer.write(batch).await,
            Writer::Arrow(writer) => writer.write(&batch),
            Writer::Xlsx(writer) => writer.write(&batch),
        }
    }

    pub(crate) async fn splice(&mut self, splice: &Splice, computed: SendableRecordBatchStream) -> Result<u64> {
        let Writer::Parquet(writer) = &mut self.writer else { return internal_err!("only Parquet is spliced") };
        splice.write(writer, computed).await
    }

    /// Writes out the buffered rows and closes the file until the next write.
    pub(crate) async fn pause(&mut self) -> Result<()> {
        match &mut self.writer {
            Writer::Text(writer) => writer.drain(0).await.and_then(|()| Ok(writer.out.flush()?)),
            Writer::Parquet(writer) => writer.pause().await,
            Writer::Arrow(writer) => Ok(writer.file.flush()?),
            Writer::Xlsx(_) => Ok(()),
        }
    }

    /// Appends the rows of the `later` outputs, which must be paused, and finishes the file.
    pub(crate) async fn finish(mut self, later: Vec<Self>) -> Result<()> {
        self.pause().await?;
        if let Writer::Text(writer) = &mut self.writer {
            writer.finish().await?;
        }
        for Self { path, writer } in later {
            match (&mut self.writer, writer) {
                (Writer::Parquet(whole), Writer::Parquet(mut part)) => whole.append(&path, &part.finish()?)?,
                (_, writer) => {
                    Box::pin(Self { path: path.clone(), writer }.finish(Vec::new())).await?;
                    io::copy(&mut File::open(&path)?, &mut File::options().append(true).open(&self.path)?)?;
                }
            }
            std::fs::remove_file(path)?;
        }
        match &mut self.writer {
            Writer::Text(_) => Ok(()),
            Writer::Parquet(writer) => writer.finish().map(drop),
            Writer::Arrow(writer) => Ok(writer.file.finish()?),
            Writer::Xlsx(writer) => writer.finish(),
        }
    }
}
