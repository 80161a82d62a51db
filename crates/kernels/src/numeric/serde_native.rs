//! Serialises native values as raw bytes, for states that are sent between processes of the same build.

use arrow::buffer::{Buffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, ToByteSlice};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};
use serde_bytes::ByteBuf;

pub(crate) fn serialize<T: ArrowNativeType, S: Serializer>(values: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(values.to_byte_slice())
}

pub(crate) fn deserialize<'de, T: ArrowNativeType, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Ok(ScalarBuffer::from(Buffer::from_slice_ref(ByteBuf::deserialize(deserializer)?.as_slice())).to_vec())
}

pub(crate) mod one {
    use super::*;

    pub(crate) fn serialize<T: ArrowNativeType, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
        super::serialize(&[*value], serializer)
    }

    pub(crate) fn deserialize<'de, T: ArrowNativeType, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        super::deserialize(deserializer)?.pop().ok_or_else(|| D::Error::custom("a value is missing"))
    }
}
