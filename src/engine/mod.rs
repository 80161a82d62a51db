//! Fitting and transforming Arrow arrays, with no query plan and no runtime.
//!
//! A `CallSpec` is one call with its types and options. The `FitPlan` in [`fit_plan`] arranges all calls over one input
//! and is the place to start reading. It fits rules through [`univariate`], detectors through [`multivariate`],
//! text through [`consistency`], time series through [`series`], and calls with a window frame through [`window`]. [`multipass`] does the same for rows that are not in memory. Each of
//! them ends in a `Transform` from [`transform`], and [`stored`] turns a fit into a model's bytes and back.

pub(crate) mod consistency;
pub(crate) mod fit_plan;
pub(crate) mod groups;
pub(crate) mod multipass;
pub(crate) mod multivariate;
pub(crate) mod pages;
pub(crate) mod result_type;
pub(crate) mod series;
pub(crate) mod spec;
pub(crate) mod stored;
pub(crate) mod transform;
pub(crate) mod univariate;
pub(crate) mod window;
