//! The Arrow types that can be fitted, and how each maps to a native type and back.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, Decimal128Array, Float64Array, make_array};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, i256};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion_outliers_kernels::numeric::decimal::power_of_ten;
use datafusion_outliers_kernels::numeric::native::NativeNumeric;
use datafusion_outliers_kernels::numeric::scalar::{Bounds, MAX_DIGITS, Rounding, Scalar};
use twox_hash::XxHash3_64;

use super::constants::number;

/// The width of the floats that a column was computed in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Precision {
    Single,
    Double,
}

/// What a result measures, which decides its type for a column of times.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unit {
    Point,
    Distance,
    Ratio,
}

/// The native type that a column is computed in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum NativeType {
    F16,
    F32,
    F64,
    I32,
    I64,
    I128,
    I256,
}

/// Evaluates `$body` with `$type` standing for the Rust type of `$native_type`.
macro_rules! downcast_native {
    ($native_type:expr, $type:ident => $body:expr) => {{
        use $crate::common::types::NativeType;
        match $native_type {
            NativeType::F16 => {
                type $type = half::f16;
                $body
            }
            NativeType::F32 => {
                type $type = f32;
                $body
            }
            NativeType::F64 => {
                type $type = f64;
                $body
            }
            NativeType::I32 => {
                type $type = i32;
                $body
            }
            NativeType::I64 => {
                type $type = i64;
                $body
            }
            NativeType::I128 => {
                type $type = i128;
                $body
            }
            NativeType::I256 => {
                type $type = arrow::datatypes::i256;
                $body
            }
        }
    }};
}
pub(crate) use downcast_native;

/// A column's Arrow type, together with the types that its values are computed in.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ColumnType {
    declared: DataType,
    /// The declared type without dictionary or run-end encoding.
    plain: DataType,
    /// The type used for computing. It is `plain`, unless no native type has that layout or a faster one holds its
    /// values.
    computed: DataType,
    pub native_type: NativeType,
}

/// A column's values in their native type, with the array's null buffer.
pub(crate) struct PrimitiveValues<T: NativeNumeric> {
    pub values: ScalarBuffer<T>,
    pub nulls: Option<NullBuffer>,
}

impl ColumnType {
    /// Returns `None` if values of this type have no distances between them.
    pub(crate) fn new(declared: &DataType) -> Option<Self> {
        use DataType::*;
        let plain = plain_type(declared).clone();
        let computed = match plain {
            Null => Float64,
            Int8 | Int16 | UInt8 | UInt16 => Int32,
            UInt32 => Int64,
            Date64 => Date32,
            UInt64 => Decimal128(20, 0),
            Decimal128(precision @ ..=18, scale) if scale <= 18 => Decimal64(precision, scale),
            _ => plain.clone(),
        };
        let native_type = match computed {
            Float16 => NativeType::F16,
            Float32 => NativeType::F32,
            Float64 => NativeType::F64,
            Int32 | Decimal32(..) | Date32 | Time32(_) => NativeType::I32,
            Int64 | Decimal64(..) | Time64(_) | Timestamp(..) | Duration(_) => NativeType::I64,
            Decimal128(..) => NativeType::I128,
            Decimal256(..) => NativeType::I256,
            _ => return None,
        };
        Some(Self { declared: declared.clone(), plain, computed, native_type })
    }

    /// Returns the type of a column of text or booleans, whose `cells` are the codes of its categories.
    pub(crate) fn categorical(declared: &DataType) -> Option<Self> {
        let (plain, computed) = (plain_type(declared).clone(), DataType::Float64);
        let kind = Self { declared: declared.clone(), plain, computed, native_type: NativeType::F64 };
        kind.is_categorical().then_some(kind)
    }

    pub(crate) fn is_categorical(&self) -> bool {
        self.plain.is_string() || self.plain == DataType::Boolean
    }

    pub(crate) fn declared(&self) -> &DataType {
        &self.declared
    }

    pub(crate) fn is_temporal(&self) -> bool {
        self.plain.is_temporal()
    }

    pub(crate) fn plain(&self) -> &DataType {
        &self.plain
    }

    pub(crate) fn is_float(&self) -> bool {
        self.computed.is_floating()
    }

    pub(crate) fn precision(&self) -> Precision {
        if matches!(self.native_type, NativeType::F16 | NativeType::F32) {
            Precision::Single
        } else {
            Precision::Double
        }
    }

    pub(crate) fn scale(&self) -> i32 {
        decimal_shape(&self.computed).map_or(0, |(_, scale)| scale.into())
    }

    /// Returns the array's native values. Nothing is copied unless the column is encoded or differs in width from its
    /// native type.
    pub(crate) fn cells<T: NativeNumeric>(&self, array: &ArrayRef) -> Result<PrimitiveValues<T>> {
        let plain = cast(array, &self.plain)?;
        if let Some(wide) = plain.as_primitive_opt::<Decimal128Type>().filter(|_| self.native_type == NativeType::I64) {
            return PrimitiveValues::narrowed(wide);
        }
        let computed = if self.plain.is_string() { text_codes(&plain) } else { cast(&plain, &self.computed)? };
        if self.plain == DataType::Date64 && *cast(&computed, &self.plain)? != *plain {
            return exec_err!("a Date64 value has a time of day, which dates do not. Cast the column to TIMESTAMP");
        }
        let data = computed.into_data();
        let values = ScalarBuffer::<T>::new(data.buffers()[0].clone(), data.offset(), data.len());
        let cells = PrimitiveValues { values, nulls: data.nulls().filter(|nulls| nulls.null_count() > 0).cloned() };
        if self.native_type == NativeType::I256 {
            cells.check_digits()?;
        }
        Ok(cells)
    }

    /// Converts native values back to an array of the declared type. It is the inverse of `cells`.
    pub(crate) fn array<T: NativeNumeric>(&self, cells: PrimitiveValues<T>) -> Result<ArrayRef> {
        if self.plain == DataType::Null {
            return Ok(arrow::array::new_null_array(&self.declared, cells.values.len()));
        }
        cast(&cast(&cells.into_array(&self.computed)?, &self.plain)?, &self.declared)
    }

    /// Returns whether an expression of type `other` can stand in for this column's values.
    pub(crate) fn accepts(&self, other: &DataType) -> bool {
        use DataType::*;
        match (&self.plain, plain_type(other)) {
            (_, Null)
            | (Timestamp(..) | Date32 | Date64, Timestamp(..) | Date32 | Date64)
            | (Time32(_) | Time64(_), Time32(_) | Time64(_))
            | (Duration(_), Duration(_) | Interval(_)) => true,
            (_, other) => other.is_numeric() && !self.is_temporal(),
        }
    }

    /// Converts an array of an accepted type to this column's native values, rounding to the nearest.
    pub(crate) fn convert<T: NativeNumeric>(&self, array: &ArrayRef) -> Result<PrimitiveValues<T>> {
        let mut array = plain(array)?;
        if self.plain.is_integer() && !array.data_type().is_integer() {
            // A cast to an integer cuts the fraction off, where one to a decimal rounds it.
            array = cast(&array, &DataType::Decimal128(38, 0))?;
        } else if self.plain == DataType::Date64 {
            array = cast(&array, &DataType::Date32)?;
        }
        if self.plain == DataType::Null {
            self.cells(&arrow::array::new_null_array(&self.plain, array.len()))
        } else {
            self.cells(&array)
        }
    }

    /// Converts a constant to this column's scale. Returns `None` if its type does not suit the column.
    pub(crate) fn point(&self, value: &ScalarValue) -> Option<Scalar> {
        if self.is_temporal() {
            if !self.accepts(&value.data_type()) && value.try_as_str().is_none() {
                return None;
            }
            let array = value.to_array().ok()?;
            return downcast_native!(self.native_type, T => self.convert::<T>(&array).ok()?.values.first().map(|value| value.real()));
        }
        match (number(value), value) {
            (Some(number), _) if self.is_float() => Some(self.nearest_if_float(Scalar::Float(number.float))),
            (Some(number), _) => Some(Scalar::from_number(number, self.scale())),
            (None, ScalarValue::Float64(Some(infinite))) if infinite.is_infinite() => Some(Scalar::Float(*infinite)),
            (None, _) => None,
        }
    }

    /// Rounds a limit as the column's own values were, so that a REAL 0.1 is within `max = 0.1`.
    pub(crate) fn nearest_if_float(&self, limit: Scalar) -> Scalar {
        if self.is_float() {
            downcast_native!(self.native_type, T => T::rounded(limit, Rounding::Nearest).real())
        } else {
            limit
        }
    }

    /// Returns the bounds from the least to the greatest finite value of the declared type.
    pub(crate) fn range(&self) -> Bounds {
        let whole = |least: i128, greatest: i128| (i256::from_i128(least), i256::from_i128(greatest));
        let bits = self.plain.primitive_width().unwrap_or(0) * 8;
        let (least, greatest) = match decimal_shape(&self.plain)
            .and_then(|(precision, _)| power_of_ten(precision.into()))
        {
            Some(limit) => (i256::ONE - limit, limit - i256::ONE),
            None if self.plain.is_unsigned_integer() => whole(0, (1 << bits) - 1),
            None if self.plain.is_signed_integer() => whole(-1 << (bits - 1), (1 << (bits - 1)) - 1),
            None => {
                return downcast_native!(self.native_type, T => Bounds { lower: T::LEAST.real(), upper: T::GREATEST.real() });
            }
        };
        Bounds { lower: Scalar::whole(least), upper: Scalar::whole(greatest) }
    }

    /// Returns the type of a bound or a statistic. It is DOUBLE, except for times and the distances between them.
    pub(crate) fn measure_type(&self, unit: Unit) -> DataType {
        use DataType::*;
        match (&self.plain, unit) {
            (temporal, Unit::Point) if temporal.is_temporal() => temporal.clone(),
            (Timestamp(unit, _) | Duration(unit) | Time32(unit) | Time64(unit), Unit::Distance) => Duration(*unit),

            _ => Float64,
        }
    }

    /// Converts bounds or statistics to an array of `measure_type`. A time that its type cannot hold becomes NULL.
    pub(crate) fn measures(&self, measures: &[Option<Scalar>], unit: Unit, rounding: Rounding) -> Result<ArrayRef> {
        let Some(temporal) = Self::new(&self.measure_type(unit)).filter(Self::is_temporal) else {
            let scale = if unit == Unit::Ratio { 0 } else { self.scale() };
            return Ok(Arc::new(
                measures.iter().map(|measure| measure.map(|real| real.to_double(scale))).collect::<Float64Array>(),
            ));
        };
        let range = match temporal.plain {
            DataType::Time32(_) | DataType::Time64(_) => {
                Bounds { lower: 0i64.real(), upper: (86_400 * 10i64.pow(temporal.places() as u32) - 1).real() }
            }
            _ => temporal.range(),
        };
        let held = |measure: &Option<Scalar>| measure.filter(|&real| range.lower <= real && real <= range.upper);
        let nulls = Some(measures.iter().map(|measure| held(measure).is_some()).collect());
        downcast_native!(temporal.native_type, T => {
            let value = |measure| held(measure).map_or_else(T::default, |real| T::rounded(real, rounding));
            temporal.array(PrimitiveValues { values: measures.iter().map(value).collect(), nulls })
        })
    }
}

impl<T: NativeNumeric> PrimitiveValues<T> {
    /// Narrows 128-bit decimals to 64 bits. Arrow's cast takes several times as long.
    fn narrowed(wide: &Decimal128Array) -> Result<Self> {
        let mut lost = 0;
        let narrow = wide.values().iter().map(|&value| {
            lost |= (value >> 64) as i64 ^ (value as i64 >> 63);
            value as i64
        });
        let values = Buffer::from_vec(narrow.collect()).into();
        if lost != 0 && wide.iter().flatten().any(|value| i64::try_from(value).is_err()) {
            return exec_err!("a value has more digits than its type, {}, allows", wide.data_type());
        }
        Ok(Self { values, nulls: wide.nulls().filter(|nulls| nulls.null_count() > 0).cloned() })
    }

    fn into_array(self, data_type: &DataType) -> Result<ArrayRef> {
        let data = ArrayData::builder(data_type.clone()).len(self.values.len()).add_buffer(self.values.into_inner());
        Ok(make_array(data.nulls(self.nulls).build()?))
    }

    pub(crate) fn is_valid(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    fn check_digits(&self) -> Result<()> {
        let limit = 10f64.powi(MAX_DIGITS as i32);
        if (0..self.values.len()).any(|row| self.is_valid(row) && self.values[row].minus(T::default()).abs() > limit) {
            return exec_err!(
                "a decimal has more than {MAX_DIGITS} digits, the most that are fitted exactly. Cast the column to \
                 DOUBLE"
            );
        }
        Ok(())
    }
}

/// Hashes each text to a whole number that a double holds exactly. Stored models keep these, so they must not change.
fn text_codes(texts: &ArrayRef) -> ArrayRef {
    let code = |text: Option<&str>| Some((XxHash3_64::oneshot(text?.as_bytes()) >> 12) as f64);
    Arc::new(match texts.data_type() {
        DataType::Utf8 => texts.as_string::<i32>().iter().map(code).collect::<Float64Array>(),
        DataType::LargeUtf8 => texts.as_string::<i64>().iter().map(code).collect(),
        _ => texts.as_string_view().iter().map(code).collect(),
    })
}

pub(crate) fn plain_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain_type(values),
        DataType::RunEndEncoded(_, values) => plain_type(values.data_type()),
        plain => plain,
    }
}

/// Decodes a dictionary or run-end encoded array.
pub(crate) fn plain(array: &ArrayRef) -> Result<ArrayRef> {
    cast(array, plain_type(array.data_type()))
}

fn decimal_shape(data_type: &DataType) -> Option<(u8, i8)> {
    use DataType::*;
    match *data_type {
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => Some((precision, scale)),
        _ => None,
    }
}

/// Concatenates the arrays, of which there must be at least one.
pub(crate) fn joined(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(arrow::compute::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

/// Casts an array, and fails where Arrow's default cast would turn a value into NULL.
pub(crate) fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(Arc::clone(array));
    }
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}
