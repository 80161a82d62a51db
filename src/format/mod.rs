//! The bytes of a stored model, which `docs/architecture.md` describes.
//!
//! Only the structs of this folder are ever stored, so the structs that do the work can change freely. [`v1`] and
//! [`detectors`] are released and must not change. [`v2`] is the version that is written. [`decode`] migrates older
//! versions to it, and [`Storable`] converts between its structs and the working ones.

pub(crate) mod consistency;
pub(crate) mod detectors;
pub(crate) mod series;
pub(crate) mod storable;
pub(crate) mod v1;
pub(crate) mod v2;

use std::convert::Infallible;
pub(crate) use storable::Storable;

use storable::decode_exactly;
pub(crate) use storable::stored_as;

const MAGIC: &[u8; 8] = b"OUTLIERS";
const VERSION: u32 = 2;

/// The error of serialising into memory, where only the value itself can be at fault.
pub(crate) type EncodeError = postcard::SerializerError<Infallible, Infallible>;

pub(crate) const DAMAGED: &str =
    "the model is damaged: its bytes were changed or cut short. Restore it, or fit it again";

/// Writes the model between a header and a checksum.
pub(crate) fn encode(model: &v2::Model) -> Result<Vec<u8>, EncodeError> {
    let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
    postcard::to_extend(model, &mut bytes)?;
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

/// Reads a model of any version. The error says what is wrong with the bytes.
pub(crate) fn decode(bytes: &[u8]) -> Result<v2::Model, String> {
    let rest = bytes.strip_prefix(MAGIC).ok_or("these bytes are no model. Give a result of fit_outliers")?;
    let (version, rest) = rest.split_first_chunk().ok_or(DAMAGED)?;
    let version = u32::from_le_bytes(*version);
    if version > VERSION {
        return Err(format!(
            "the model has format version {version}, and this release reads up to {VERSION}. Upgrade to a newer release"
        ));
    }
    let (content, checksum) = rest.split_last_chunk().ok_or(DAMAGED)?;
    if crc32fast::hash(&bytes[..bytes.len() - checksum.len()]) != u32::from_le_bytes(*checksum) {
        return Err(DAMAGED.into());
    }
    let model = match version {
        1 => decode_exactly::<v1::Model>(content).map(v2::Model::from),
        2 => decode_exactly(content),
        _ => None,
    };
    model.filter(v2::Model::is_consistent).ok_or_else(|| DAMAGED.into())
}
