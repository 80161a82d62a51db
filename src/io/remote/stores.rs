//! The buckets that a session or an executor has opened.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry, ObjectStoreUrl};
use object_store::ObjectStore;
use url::Url;

use super::bucket::Bucket;
use super::cache::RangeCache;
use super::connect::{Connection, connect};
use super::url::ObjectUrl;
use crate::common::helpers::locked;
use crate::exec::checked_scan::VERSIONED;
use crate::io::store::RowGroupLimit;

/// A registry that opens a bucket when it is first named. A store that the application registered comes first.
pub(crate) struct Stores {
    registered: DefaultObjectStoreRegistry,
    opened: Mutex<HashMap<ObjectStoreUrl, Arc<Bucket>>>,
    cache: Arc<RangeCache>,
    limit: RowGroupLimit,
}

impl Stores {
    pub(crate) fn new(pool: &Arc<dyn MemoryPool>, limit: RowGroupLimit) -> Self {
        let cache = Arc::new(RangeCache::new(pool));
        Self { registered: DefaultObjectStoreRegistry::new(), opened: Mutex::default(), cache, limit }
    }

    pub(crate) fn bucket_of(&self, url: &ObjectUrl) -> Result<Arc<Bucket>> {
        self.bucket(&url.scheme, &url.host)
    }

    fn bucket(&self, scheme: &str, host: &str) -> Result<Arc<Bucket>> {
        let (url, mut opened) = (ObjectStoreUrl::parse(format!("{scheme}{VERSIONED}://{host}"))?, locked(&self.opened));
        if let Some(bucket) = opened.get(&url) {
            return Ok(Arc::clone(bucket));
        }
        let connection = match self.registered.get_store(ObjectStoreUrl::parse(format!("{scheme}://{host}"))?.as_ref())
        {
            Ok(store) => Connection { store, is_anonymous: false },
            Err(_) => connect(scheme, host)?,
        };
        let bucket = Arc::new(Bucket::new(url.clone(), connection, Arc::clone(&self.cache), self.limit));
        Ok(Arc::clone(opened.entry(url).or_insert(bucket)))
    }
}

impl fmt::Debug for Stores {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Stores").finish_non_exhaustive()
    }
}

impl ObjectStoreRegistry for Stores {
    fn register_store(&self, url: &Url, store: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        locked(&self.opened).clear();
        self.registered.register_store(url, store)
    }

    fn deregister_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        locked(&self.opened).clear();
        self.registered.deregister_store(url)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        match url.scheme().strip_suffix(VERSIONED) {
            Some(scheme) => Ok(self.bucket(scheme, url.authority())?),
            None => self.registered.get_store(url),
        }
    }
}
