//! Statistics of a window that slides along a sorted series.
//!
//! `WindowStats` implements `ColumnStats` from an `OrderStatisticTree` and `RollingMoments`, which it updates as the
//! window moves. `ZscorePrefilter` decides most rows of a z-score rule without either.

pub mod moments;
pub mod order_tree;
pub mod prefilter;
pub mod sort;
pub mod window;
