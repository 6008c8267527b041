//! The weights of one load. Each load fills an array of its own, so that it need not wait for the products that use the
//! one before. On the chip, that wait would put all of PE's work in one chain.

use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::thread::{self, ThreadId};

use hadal_numerics::matmul::Array;

use crate::base::lock::lock;

/// The arrays that no load holds, each with the thread in whose caches it is likely to be.
#[derive(Default)]
pub(crate) struct Spares(Mutex<Vec<(ThreadId, Box<Array>)>>);

impl Spares {
    /// It has anything in it.
    fn take(&self) -> Box<Array> {
        let (own, mut spares) = (thread::current().id(), lock(&self.0));
        let position = spares.iter().rposition(|(last_user, _)| *last_user == own).or(spares.len().checked_sub(1));
        let found = position.map(|position| spares.remove(position).1);
        drop(spares);
        found.unwrap_or_default()
    }
}

/// What a load's body has made.
pub(crate) struct Packed {
    /// It is `None` until then.
    array: Option<Box<Array>>,
    /// Known only if values are watched.
    pub has_nan: bool,
    spares: Option<Arc<Spares>>,
}

impl Packed {
    pub fn array(&self) -> Option<&Array> {
        self.array.as_deref()
    }

    pub fn array_mut(&mut self, spares: &Arc<Spares>) -> &mut Array {
        self.array.get_or_insert_with(|| self.spares.insert(spares.clone()).take())
    }
}

impl Drop for Packed {
    fn drop(&mut self) {
        if let Some((spares, array)) = self.spares.take().zip(self.array.take()) {
            lock(&spares.0).push((thread::current().id(), array));
        }
    }
}

/// A load and the products that use it share one. A token puts them in order, so its lock never has to wait.
#[derive(Clone)]
pub(crate) struct Weights {
    pub token: usize,
    packed: Arc<RwLock<Packed>>,
}

impl Weights {
    pub fn new(token: usize) -> Self {
        Self { token, packed: Arc::new(RwLock::new(Packed { array: None, has_nan: false, spares: None })) }
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Packed> {
        self.packed.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, Packed> {
        self.packed.write().unwrap_or_else(PoisonError::into_inner)
    }
}
