//! Exact searches for nearest neighbours.
//!
//! A `NeighborIndex` holds the distinct rows with their counts, in a k-d tree. LOF, kNN and DBSCAN are built on it.

pub mod brute;
pub mod dbscan;
pub mod index;
pub mod kdtree;
