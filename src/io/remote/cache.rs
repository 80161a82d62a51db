//! Byte ranges of objects, kept so that the passes of a fit and the query after it download nothing twice.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use futures::future::try_join_all;
use tokio::sync::{OnceCell, Semaphore};

use crate::common::helpers::locked;
use crate::exec::budget::limit_of;

/// Longer ranges are downloaded as several requests at once.
const MAX_PIECE_BYTES: u64 = 8 << 20;
const MAX_REQUESTS: usize = 16;

/// The bytes of one request. Whoever needs them first downloads them, and the others wait.
struct Piece {
    range: Range<u64>,
    bytes: OnceCell<Bytes>,
}

/// The most recent pieces of all objects, in up to a quarter of the memory limit.
pub(super) struct RangeCache {
    pieces: Mutex<Pieces>,
    requests: Semaphore,
}

struct Pieces {
    /// The pieces of each object by their start. They do not overlap.
    by_object: HashMap<String, BTreeMap<u64, Arc<Piece>>>,
    oldest_first: VecDeque<(String, u64)>,
    reservation: MemoryReservation,
    max_bytes: usize,
}

impl RangeCache {
    pub(super) fn new(pool: &Arc<dyn MemoryPool>) -> Self {
        let pieces = Pieces {
            by_object: HashMap::new(),
            oldest_first: VecDeque::new(),
            reservation: MemoryConsumer::new("RangeCache").register(pool),
            max_bytes: limit_of(pool.as_ref()) / 4,
        };
        Self { pieces: Mutex::new(pieces), requests: Semaphore::new(MAX_REQUESTS) }
    }

    /// Returns a range of `object`, whose name must include its version. `download` must give exactly what it is asked for.
    pub(super) async fn get<E>(
        &self,
        object: &str,
        range: Range<u64>,
        download: impl Fn(Range<u64>) -> futures::future::BoxFuture<'static, Result<Bytes, E>> + Sync,
    ) -> Result<Bytes, E> {
        let pieces = locked(&self.pieces).covering(object, &range);
        let (range, download) = (&range, &download);
        let part = |piece: Arc<Piece>| async move {
            let request = || async {
                let _permit = self.requests.acquire().await;
                download(piece.range.clone()).await
            };
            let within = |offset: u64| (offset.clamp(piece.range.start, piece.range.end) - piece.range.start) as usize;
            Ok(piece.bytes.get_or_try_init(request).await?.slice(within(range.start)..within(range.end)))
        };
        let mut parts = try_join_all(pieces.into_iter().map(part)).await?;
        Ok(if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() })
    }
}

impl Pieces {
    /// Returns the pieces that cover `range` in order, and adds those that are missing.
    fn covering(&mut self, object: &str, range: &Range<u64>) -> Vec<Arc<Piece>> {
        let (mut pieces, mut next) = (Vec::new(), range.start);
        while next < range.end {
            let known = self.by_object.get(object);
            let before = known.and_then(|known| known.range(..=next).next_back());
            let piece = match before.filter(|(_, piece)| piece.range.end > next) {
                Some((_, piece)) => Arc::clone(piece),
                None => {
                    let after =
                        known.and_then(|known| known.range(next..).next()).map_or(u64::MAX, |(&start, _)| start);
                    self.add(object, next..range.end.min(after).min(next + MAX_PIECE_BYTES))
                }
            };
            next = piece.range.end;
            pieces.push(piece);
        }
        pieces
    }

    /// Makes a piece, and keeps it if older ones can make room for it.
    fn add(&mut self, object: &str, range: Range<u64>) -> Arc<Piece> {
        let (start, bytes) = (range.start, (range.end - range.start) as usize);
        let piece = Arc::new(Piece { range, bytes: OnceCell::new() });
        while self.reservation.size() + bytes > self.max_bytes || self.reservation.try_grow(bytes).is_err() {
            let Some((object, start)) = self.oldest_first.pop_front() else { return piece };
            self.remove(&object, start);
        }
        self.by_object.entry(object.into()).or_default().insert(start, Arc::clone(&piece));
        self.oldest_first.push_back((object.into(), start));
        piece
    }

    fn remove(&mut self, object: &str, start: u64) {
        let Some(known) = self.by_object.get_mut(object) else { return };
        if let Some(piece) = known.remove(&start) {
            self.reservation.shrink((piece.range.end - piece.range.start) as usize);
        }
        if known.is_empty() {
            self.by_object.remove(object);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering};

    use datafusion::execution::memory_pool::GreedyMemoryPool;
    use futures::FutureExt;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[tokio::test]
    async fn any_range_has_its_bytes_and_none_is_downloaded_twice_if_all_fit() {
        let object: Bytes = (0..1000u32).map(|index| (index % 251) as u8).collect();
        for limit in [4000, 400] {
            let pool: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(limit));
            let (cache, downloaded) = (RangeCache::new(&pool), AtomicU64::new(0));
            let download = |range: Range<u64>| {
                downloaded.fetch_add(range.end - range.start, Ordering::Relaxed);
                std::future::ready(Ok::<_, ()>(object.slice(range.start as usize..range.end as usize))).boxed()
            };
            let mut random = rand::rngs::StdRng::seed_from_u64(1);
            for _ in 0..300 {
                let start = random.random_range(0..1000);
                let end = (start + random.random_range(0..150)).min(1000);
                assert_eq!(cache.get("o", start as u64..end as u64, download).await, Ok(object.slice(start..end)));
                assert!(pool.reserved() <= limit / 4);
            }
            assert_eq!(downloaded.load(Ordering::Relaxed) <= 1000, limit == 4000);
        }
    }
}
