//! Conversions between the kernel types that several methods use and their stored forms.

use arrow::datatypes::i256;
use datafusion_outliers_kernels::covariance::ldl::Covariance;
use datafusion_outliers_kernels::forest::{Forest, Split, Tree};
use datafusion_outliers_kernels::neighbors::index::{NeighborIndex, UniquePoints};
use datafusion_outliers_kernels::numeric::scalar::{Bounds, Scalar};

use crate::format::{Storable, detectors, stored_as, v2};

impl Storable for Scalar {
    type Stored = v2::Scalar;

    fn to_stored(&self) -> v2::Scalar {
        match *self {
            Self::Float(float) => v2::Scalar::Float(float),
            Self::Exact(units) => {
                let (low, high) = units.to_parts();
                v2::Scalar::Exact { low, high }
            }
        }
    }

    fn from_stored(stored: v2::Scalar) -> Option<Self> {
        Some(match stored {
            v2::Scalar::Float(float) => Self::Float(float),
            v2::Scalar::Exact { low, high } => Self::Exact(i256::from_parts(low, high)),
        })
    }
}

impl Storable for NeighborIndex {
    type Stored = detectors::Points;

    fn to_stored(&self) -> detectors::Points {
        self.locations.to_stored()
    }

    fn from_stored(stored: detectors::Points) -> Option<Self> {
        Self::from_locations(UniquePoints::from_stored(stored)?)
    }
}

stored_as!(Bounds => v2::Bounds { lower => lower, upper => upper });
stored_as!(UniquePoints => detectors::Points { weights => weights, coordinates => coordinates, counts => counts });
stored_as!(Covariance => detectors::Covariance { center => center, lower_factor => lower, variances => diagonal, rank => rank });
stored_as!(Forest => detectors::Forest { trees => trees, sample_size => sample_size; sweep });
stored_as!(Tree => detectors::Tree { splits => splits, paths => path_lengths });
stored_as!(Split => detectors::Split { column => column, threshold => threshold, first_right_leaf => first_right_leaf });
