//! The handles, descriptors and plans of one process.

use std::any::Any;
use std::sync::Arc;

use cuvet_ir::address_map::RESERVED;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::caller::Result;
use crate::repeats::Repeats;
use crate::{Error, Status};

/// Handles look like pointers but lead nowhere, and lie above all those of the runtime.
const BASE: u64 = RESERVED.end + (63 << 40);

pub(crate) trait Object: Any + Clone + Send {
    const NOUN: &'static str;
    /// What the library says to a handle that is none of this kind.
    const UNKNOWN: Status;
}

/// Implements [`Object`].
macro_rules! object {
    ($type:ty, $noun:literal, $status:ident) => {
        impl $crate::objects::Object for $type {
            const NOUN: &'static str = $noun;
            const UNKNOWN: $crate::Status = $crate::Status::$status;
        }
    };
}

pub(crate) use object;

/// No handle is given out twice, so a stale one is always noticed.
#[derive(Default)]
pub struct Objects {
    table: Mutex<Table>,
    pub(crate) repeats: Arc<Repeats>,
}

#[derive(Default)]
struct Table {
    objects: FxHashMap<u64, Box<dyn Any + Send>>,
    issued: u64,
}

impl Objects {
    pub(crate) fn insert(&self, object: impl Object) -> u64 {
        self.insert_as(|number| BASE + 16 * number, object)
    }

    /// `handle` gets a number that no other object has had.
    pub(crate) fn insert_as(&self, handle: impl FnOnce(u64) -> u64, object: impl Object) -> u64 {
        let table = &mut *self.table.lock();
        table.issued += 1;
        let handle = handle(table.issued);
        table.objects.insert(handle, Box::new(object));
        handle
    }

    pub(crate) fn insert_if_absent(&self, handle: u64, object: impl Object) {
        self.table.lock().objects.entry(handle).or_insert_with(|| Box::new(object));
    }

    pub(crate) fn update<T: Object, R>(&self, handle: u64, change: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        let (table, noun) = (&mut *self.table.lock(), T::NOUN);
        let reason = match table.objects.get_mut(&handle).map(|object| object.downcast_mut()) {
            Some(Some(object)) => return change(object),
            None if handle == 0 => format!("the {noun} is null"),
            None if handle.wrapping_sub(BASE + 16) / 16 < table.issued => format!("the {noun} has been destroyed"),
            _ => format!("{handle:#x} is no {noun}"),
        };
        Err(Error::Refused(T::UNKNOWN, reason))
    }

    #[cfg(test)]
    pub(crate) fn handles(&self) -> Vec<u64> {
        self.table.lock().objects.keys().copied().collect()
    }

    pub(crate) fn get<T: Object>(&self, handle: u64) -> Result<T> {
        self.update(handle, |object: &mut T| Ok(object.clone()))
    }

    pub(crate) fn remove<T: Object>(&self, handle: u64) -> Result<T> {
        self.get(handle).inspect(|_| _ = self.table.lock().objects.remove(&handle))
    }
}
