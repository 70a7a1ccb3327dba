//! The tables behind the runtime's opaque handles.

use std::collections::BTreeMap;

use cuvet_device::{CudaError, Refusal};

/// A kind of thing that the program holds by handle.
pub(crate) trait Handled {
    const NOUN: &'static str;
    /// Sets this kind's handles apart from every other kind's.
    const TAG: u64;
    /// What a GPU says to a handle that is none of this kind.
    const UNKNOWN: CudaError = CudaError::INVALID_VALUE;
}

/// Handles look like pointers but lead nowhere. None is given out twice, so a stale one is always noticed.
#[derive(Clone)]
pub(crate) struct HandleTable<T> {
    entries: BTreeMap<u64, T>,
    issued: u64,
}

impl<T> Default for HandleTable<T> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), issued: 0 }
    }
}

impl<T: Handled> HandleTable<T> {
    const BASE: u64 = cuvet_ir::address_map::RESERVED.end + (T::TAG << 40);

    pub(crate) fn insert(&mut self, value: T) -> u64 {
        self.issued += 1;
        let handle = Self::BASE + self.issued * 16;
        self.entries.insert(handle, value);
        handle
    }

    /// For the handles whose values CUDA fixes.
    pub(crate) fn fixed(&mut self, handle: u64, value: impl FnOnce() -> T) -> &mut T {
        self.entries.entry(handle).or_insert_with(value)
    }

    /// Whether the handle was once valid.
    pub(crate) fn is_stale(&self, handle: u64) -> bool {
        handle.wrapping_sub(Self::BASE + 16) / 16 < self.issued && !self.entries.contains_key(&handle)
    }

    fn unknown(issued: u64, handle: u64) -> Refusal {
        let noun = T::NOUN;
        T::UNKNOWN.because(match handle.wrapping_sub(Self::BASE + 16) / 16 {
            _ if handle == 0 => format!("the {noun} is null"),
            index if index < issued => format!("the {noun} has been destroyed"),
            _ => format!("{handle:#x} is no {noun}"),
        })
    }

    pub(crate) fn get(&self, handle: u64) -> Result<&T, Refusal> {
        self.entries.get(&handle).ok_or_else(|| Self::unknown(self.issued, handle))
    }

    pub(crate) fn get_mut(&mut self, handle: u64) -> Result<&mut T, Refusal> {
        self.entries.get_mut(&handle).ok_or_else(|| Self::unknown(self.issued, handle))
    }

    pub(crate) fn remove(&mut self, handle: u64) -> Result<T, Refusal> {
        self.entries.remove(&handle).ok_or_else(|| Self::unknown(self.issued, handle))
    }

    /// In order of creation.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.entries.iter().map(|(&handle, value)| (handle, value))
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.entries.values_mut()
    }

    pub(crate) fn remove_all(&mut self, is_doomed: impl Fn(&T) -> bool) -> Vec<T> {
        self.entries.extract_if(.., |_, value| is_doomed(value)).map(|entry| entry.1).collect()
    }

    pub(crate) fn clear(&mut self) -> impl Iterator<Item = T> + use<T> {
        std::mem::take(&mut self.entries).into_values()
    }
}

/// Implements [`Handled`].
macro_rules! handled {
    ($($type:ty: $noun:literal, $tag:literal $(, $error:ident)?;)*) => {$(
        impl $crate::device::handles::Handled for $type {
            const NOUN: &'static str = $noun;
            const TAG: u64 = $tag;
            $(const UNKNOWN: cuvet_device::CudaError = cuvet_device::CudaError::$error;)?
        }
    )*};
}

pub(super) use handled;
