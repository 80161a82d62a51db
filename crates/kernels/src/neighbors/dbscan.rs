//! The searches of DBSCAN, which find the core points, the nearest core point of a query, and the clusters.
//!
//! No list of a point's neighbours is ever stored, so memory does not grow with the radius.

use super::index::{NeighborIndex, Neighbour};
use super::kdtree::{ErrorBound, Key, LEAF, TreeFloat, Visitor, node_of};
use crate::cancel::{CancellationToken, Cancelled};
use crate::numeric::scan::{bitmap, set_bits, word};

/// A subset of the indexed points, stored so that a search can skip the nodes that have no member.
#[derive(Clone)]
pub struct Subset {
    leaves: Vec<u64>,
    /// The number of leaves under each node that have a member.
    nodes: Vec<u32>,
}

impl Subset {
    pub fn new(members: &[bool]) -> Self {
        let leaves = bitmap(members, |is_member| is_member);
        let mut subset = Self { nodes: vec![0; 2 * leaves.len()], leaves };
        for leaf in 0..subset.leaves.len() {
            subset.count(leaf, i32::from(subset.leaves[leaf] != 0));
        }
        subset
    }

    fn count(&mut self, leaf: usize, change: i32) {
        let (mut first, mut end) = (0, self.leaves.len());
        loop {
            let node = &mut self.nodes[node_of(first, end)];
            *node = node.wrapping_add_signed(change);
            if end - first == 1 {
                return;
            }
            let middle = first.midpoint(end);
            (first, end) = if leaf < middle { (first, middle) } else { (middle, end) };
        }
    }

    fn has(&self, index: usize) -> bool {
        self.leaves[index / LEAF] >> (index % LEAF) & 1 == 1
    }

    fn remove(&mut self, index: usize) {
        self.leaves[index / LEAF] &= !(1 << (index % LEAF));
        if self.leaves[index / LEAF] == 0 {
            self.count(index / LEAF, -1);
        }
    }
}

/// A tile of queries and their search radius.
struct Around<'a> {
    points: &'a NeighborIndex,
    tile: &'a [f64],
    radius: f64,
    squared: f64,
}

impl<'a> Around<'a> {
    fn new(points: &'a NeighborIndex, tile: &'a [f64], distance: f64) -> Self {
        Self { points, tile, radius: points.radius(distance), squared: points.squared(distance) }
    }

    #[inline(always)]
    fn within(&self, query: usize, leaf: usize, hits: u64) -> impl Iterator<Item = Neighbour> {
        let query = &self.tile[query * self.points.width()..][..self.points.width()];
        set_bits(hits)
            .map(move |lane| self.points.neighbour(query, leaf * LEAF + lane))
            .filter(|near| near.squared <= self.squared)
    }
}

struct Counting<'a> {
    around: Around<'a>,
    missing: [u64; LEAF],
}

impl Visitor for Counting<'_> {
    fn radius(&self) -> f64 {
        self.around.radius
    }

    #[inline(always)]
    fn visit_leaf<F: TreeFloat>(
        &mut self,
        query: usize,
        leaf: usize,
        hits: u64,
        _: &[Key; LEAF],
        reach: Key,
        _: ErrorBound<F>,
    ) -> Option<Key> {
        let missing = &mut self.missing[query];
        for near in self.around.within(query, leaf, hits) {
            *missing = missing.saturating_sub(self.around.points.locations.counts[near.place as usize].into());
            if *missing == 0 {
                return None;
            }
        }
        Some(reach)
    }
}

/// Returns whether each point is a core point: one with at least `least` rows within `distance`, its own included.
pub fn cores(
    points: &NeighborIndex,
    distance: f64,
    least: u64,
    cancellation: &CancellationToken,
) -> Result<Vec<bool>, Cancelled> {
    points.each_tile(
        points.all(),
        cancellation,
        || (),
        |(), tile, answers| {
            let mut visitor = Counting { around: Around::new(points, tile, distance), missing: [least; LEAF] };
            points.search(tile, &mut visitor);
            answers.extend(visitor.missing[..tile.len() / points.width()].iter().map(|&missing| missing == 0));
        },
    )
}

struct NearestMember<'a> {
    around: Around<'a>,
    members: &'a Subset,
    best: [Option<Neighbour>; LEAF],
}

impl Visitor for NearestMember<'_> {
    fn radius(&self) -> f64 {
        self.around.radius
    }

    #[inline(always)]
    fn admits(&self, node: usize) -> bool {
        self.members.nodes[node] > 0
    }

    #[inline(always)]
    fn visit_leaf<F: TreeFloat>(
        &mut self,
        query: usize,
        leaf: usize,
        hits: u64,
        keys: &[Key; LEAF],
        reach: Key,
        error_bound: ErrorBound<F>,
    ) -> Option<Key> {
        let hits = hits & self.members.leaves[leaf];
        let reach =
            set_bits(hits).map(|lane| keys[lane]).min().map_or(reach, |least| reach.min(error_bound.reach_of(least)));
        let found = self.around.within(query, leaf, hits & word(|lane| keys[lane] <= reach));
        self.best[query] = found.chain(self.best[query]).min_by_key(|near| (near.squared.to_bits(), near.place));
        Some(reach)
    }
}

/// Returns each query's nearest point among `members`, if there is any. Ties go to the lowest point index.
pub fn nearest_member(
    points: &NeighborIndex,
    members: &Subset,
    queries: &[f64],
    cancellation: &CancellationToken,
) -> Result<Vec<Option<Neighbour>>, Cancelled> {
    points.each_tile(
        queries,
        cancellation,
        || (),
        |(), tile, answers| {
            let mut visitor =
                NearestMember { around: Around::new(points, tile, f64::INFINITY), members, best: [None; LEAF] };
            points.search(tile, &mut visitor);
            answers.extend(&visitor.best[..tile.len() / points.width()]);
        },
    )
}

struct ClusterExpansion<'a> {
    around: Around<'a>,
    unreached: &'a mut Subset,
    reached: &'a mut Vec<u32>,
}

impl Visitor for ClusterExpansion<'_> {
    fn radius(&self) -> f64 {
        self.around.radius
    }

    #[inline(always)]
    fn admits(&self, node: usize) -> bool {
        self.unreached.nodes[node] > 0
    }

    #[inline(always)]
    fn visit_leaf<F: TreeFloat>(
        &mut self,
        query: usize,
        leaf: usize,
        hits: u64,
        _: &[Key; LEAF],
        reach: Key,
        _: ErrorBound<F>,
    ) -> Option<Key> {
        for near in self.around.within(query, leaf, hits & self.unreached.leaves[leaf]) {
            self.unreached.remove(near.place as usize);
            self.reached.push(near.place);
        }
        Some(reach)
    }
}

/// Returns a cluster number for each point, which is meaningful only for `cores`. Core points are in one cluster if
/// steps of at most `distance` join them. Clusters are numbered from 0, in the lexicographic order of their least
/// points.
///
/// A point is excluded from later searches once it is reached, so it is found only once however large the radius is.
pub fn clusters(
    points: &NeighborIndex,
    cores: &Subset,
    distance: f64,
    cancellation: &CancellationToken,
) -> Result<Vec<u32>, Cancelled> {
    let (mut unreached, mut found, mut leasts) = (cores.clone(), vec![0; points.len()], Vec::new());
    let (mut reached, mut tile) = (Vec::new(), Vec::new());
    let order = |a: &usize, b: &usize| points.at(*a).partial_cmp(points.at(*b)).unwrap_or(std::cmp::Ordering::Equal);
    for start in 0..points.len() {
        if !unreached.has(start) {
            continue;
        }
        unreached.remove(start);
        reached.push(start as u32);
        let mut least = start;
        while !reached.is_empty() {
            cancellation.check()?;
            tile.clear();
            for index in reached.drain(reached.len().saturating_sub(LEAF)..).map(|index| index as usize) {
                (found[index], least) = (leasts.len() as u32, std::cmp::min_by(least, index, order));
                tile.extend(points.at(index));
            }
            points.search(
                &tile,
                &mut ClusterExpansion {
                    around: Around::new(points, &tile, distance),
                    unreached: &mut unreached,
                    reached: &mut reached,
                },
            );
        }
        leasts.push(least);
    }
    let mut ranked = leasts.clone();
    ranked.sort_unstable_by(order);
    let numbers: Vec<u32> =
        leasts.iter().map(|least| ranked.partition_point(|other| order(other, least).is_lt()) as u32).collect();
    Ok(found.into_iter().map(|cluster| numbers.get(cluster as usize).copied().unwrap_or(0)).collect())
}
