//! A fitted model as bytes. `docs/models.md` describes them.
//!
//! Every type that is serialised from here on down is part of the format. To change one, raise
//! `VERSION` and keep reading the old layout.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use serde::{Deserialize, Serialize};

use super::column::{ColumnType, cast, plain};
use super::detect::{Cut, Detection, GroupModel};
use super::groups::Groups;
use super::request::{Learned, Sides};
use super::spec::Spec;
use crate::methods::Kind;
use crate::methods::detector::save;
use crate::methods::examples::Examples;
use crate::stats::points::FARTHEST;

const MAGIC: &[u8; 8] = b"OUTLIERS";
const VERSION: u32 = 1;
/// What one cell of an Arrow array can hold.
const MOST_BYTES: usize = i32::MAX as usize;

#[derive(Serialize, Deserialize)]
pub struct Stored {
    pub method: String,
    /// As they were given to the fit. For people: applying the model needs none of them.
    pub options: Vec<(String, String)>,
    pub columns: Vec<StoredColumn>,
    /// Empty without `by`, when there is one group.
    pub keys: Vec<StoredKey>,
    pub body: Body,
}

#[derive(Serialize, Deserialize)]
pub struct StoredColumn {
    pub name: String,
    /// What it holds, in a word. A model applies to any type that holds the same.
    pub holds: String,
    pub places: i32,
}

#[derive(Serialize, Deserialize)]
pub struct StoredKey {
    pub name: String,
    data_type: String,
    /// For each group, as text.
    values: Vec<Option<String>>,
}

#[derive(Serialize, Deserialize)]
pub enum Body {
    /// For each column, an entry for each group.
    Rule(Vec<(Sides, Vec<Learned>)>),
    Detector(Vec<Option<StoredGroup>>),
}

#[derive(Serialize, Deserialize)]
pub struct StoredGroup {
    pub origins: Vec<f64>,
    pub medians: Vec<f64>,
    pub cut: Cut,
    /// As bytes, like the detector, so that reading a model's description builds no index.
    #[serde(with = "serde_bytes")]
    pub examples: Vec<u8>,
    /// As the method saves it.
    #[serde(with = "serde_bytes")]
    pub detector: Vec<u8>,
}

pub fn holds(column: &ColumnType) -> &'static str {
    match column.plain() {
        DataType::Date32 | DataType::Date64 => "dates",
        DataType::Timestamp(..) => "timestamps",
        DataType::Time32(_) | DataType::Time64(_) => "times",
        DataType::Duration(_) => "durations",
        _ => "numbers",
    }
}

impl StoredGroup {
    pub fn all_of(detection: Detection) -> Result<Vec<Option<Self>>> {
        let stored = |GroupModel { origins, medians, detector, examples, cut }| {
            let examples =
                examples.map(|examples| save(&*examples)).transpose().map_err(unwritable)?.unwrap_or_default();
            let detector =
                detector.map(|detector| detector.save()).transpose().map_err(unwritable)?.unwrap_or_default();
            Ok(StoredGroup { origins: origins.to_vec(), medians: medians.to_vec(), cut, examples, detector })
        };
        detection.models.into_iter().map(|model| model.map(stored).transpose()).collect()
    }

    /// `None` unless it is a sound model of the method and for the columns of `spec`.
    pub fn model(&self, spec: &Spec) -> Option<GroupModel> {
        let (Kind::Detector { load, .. }, width) = (spec.settings.method?.kind, spec.columns.len()) else {
            return None;
        };
        let examples = match &self.examples[..] {
            [] => None,
            bytes => Some(Arc::new(
                postcard::from_bytes(bytes).ok().filter(|examples: &Examples| examples.width() == width)?,
            )),
        };
        let (origins, medians) = (self.origins[..].into(), self.medians[..].into());
        Some(GroupModel {
            origins,
            medians,
            detector: Some(load(&self.detector, width)?.into()),
            examples,
            cut: self.cut,
        })
    }
}

impl Stored {
    /// With its groups in the order of their keys, so that the bytes do not depend on that of the rows.
    pub fn new(spec: &Spec, groups: Option<&Groups>, mut body: Body) -> Result<Self> {
        let mut keys: Vec<StoredKey> =
            groups.iter().flat_map(|groups| &groups.keys).zip(&spec.keys).map(StoredKey::new).collect::<Result<_>>()?;
        let mut order: Vec<usize> = (0..groups.map_or(1, |groups| groups.count)).collect();
        order.sort_by(|&a, &b| keys.iter().map(|key| &key.values[a]).cmp(keys.iter().map(|key| &key.values[b])));
        keys.iter_mut().for_each(|key| reorder(&mut key.values, &order));
        match &mut body {
            Body::Rule(columns) => columns.iter_mut().for_each(|(_, groups)| reorder(groups, &order)),
            Body::Detector(groups) => reorder(groups, &order),
        }
        let columns = spec.columns.iter().map(|column| StoredColumn {
            name: column.name.clone(),
            holds: holds(&column.kind).into(),
            places: column.kind.places(),
        });
        Ok(Self {
            method: spec.settings.method.map_or("", |method| method.name).into(),
            options: spec.settings.as_typed(),
            columns: columns.collect(),
            keys,
            body,
        })
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = postcard::to_extend(self, [&MAGIC[..], &VERSION.to_le_bytes()].concat()).map_err(unwritable)?;
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        if bytes.len() > MOST_BYTES {
            return exec_err!(
                "fit_outliers: the model has {} bytes, and the most is {MOST_BYTES}. Fit on a sample, or use method \
                 = 'ensemble'",
                bytes.len()
            );
        }
        Ok(bytes)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        let rest = bytes.strip_prefix(MAGIC).ok_or("these bytes are no model. Give a result of fit_outliers")?;
        let (version, rest) = rest.split_first_chunk().ok_or(DAMAGED)?;
        let version = u32::from_le_bytes(*version);
        if version > VERSION {
            return Err(format!(
                "the model has format version {version}, and this release reads up to {VERSION}. Upgrade to a newer \
                 release"
            ));
        }
        let (content, checksum) = rest.split_last_chunk().ok_or(DAMAGED)?;
        if crc32fast::hash(&bytes[..bytes.len() - checksum.len()]) != u32::from_le_bytes(*checksum) {
            return Err(DAMAGED.into());
        }
        match postcard::take_from_bytes::<Self>(content) {
            Ok((stored, [])) if version == VERSION && stored.is_whole() => Ok(stored),
            _ => Err(DAMAGED.into()),
        }
    }

    fn is_whole(&self) -> bool {
        let (width, count) = (self.columns.len(), self.keys.first().map_or(1, |key| key.values.len()));
        let has_all_parts = match &self.body {
            Body::Rule(columns) => columns.len() == width && columns.iter().all(|(_, groups)| groups.len() == count),
            Body::Detector(groups) => {
                let mut per_column = groups.iter().flatten().flat_map(|group| [&group.origins, &group.medians]);
                groups.len() == count
                    && per_column
                        .all(|values| values.len() == width && values.iter().all(|value| value.abs() <= FARTHEST))
            }
        };
        width > 0
            && has_all_parts
            && self.keys.iter().all(|key| key.values.len() == count)
            && self.columns.iter().all(|column| (-128..=127).contains(&column.places))
    }
}

pub const DAMAGED: &str = "the model is damaged: its bytes were changed or cut short. Restore it, or fit it again";

impl StoredKey {
    fn new((keys, name): (&ArrayRef, &String)) -> Result<Self> {
        let plain = plain(keys)?;
        let as_text = cast(&plain, &DataType::Utf8).ok().map(|texts| Self {
            name: name.clone(),
            data_type: plain.data_type().to_string(),
            values: texts.as_string::<i32>().iter().map(|text| text.map(String::from)).collect(),
        });
        as_text
            .filter(|stored| stored.array().is_some_and(|read| *read == *plain || plain.data_type().is_floating()))
            .ok_or_else(|| {
                exec_datafusion_err!(
                    "fit_outliers: a model cannot hold a by key of type {}. Cast it to text or a number",
                    plain.data_type()
                )
            })
    }

    pub fn array(&self) -> Option<ArrayRef> {
        match self.data_type.parse().ok()? {
            DataType::Null => Some(arrow::array::new_null_array(&DataType::Null, self.values.len())),
            data_type
                if data_type.is_nested()
                    || matches!(data_type, DataType::Dictionary(..) | DataType::RunEndEncoded(..)) =>
            {
                None
            }
            data_type => {
                cast(&(std::sync::Arc::new(StringArray::from(self.values.clone())) as ArrayRef), &data_type).ok()
            }
        }
    }
}

fn reorder<T: Default>(items: &mut Vec<T>, order: &[usize]) {
    *items = order.iter().map(|&place| std::mem::take(&mut items[place])).collect();
}

fn unwritable(cause: postcard::Error) -> datafusion::common::DataFusionError {
    exec_datafusion_err!("fit_outliers: the model cannot be written: {cause}")
}
