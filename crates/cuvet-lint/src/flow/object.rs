//! What a pointer can point into.

use std::cell::Cell;

use super::term::Term;
use crate::source::Span;

#[derive(Debug)]
pub(crate) struct Object {
    pub(crate) id: u32,
    /// Changes when host memory is registered.
    pub(crate) origin: Cell<Origin>,
    /// Empty unless it is a variable.
    pub(crate) name: String,
    pub(crate) span: Span,
    pub(crate) bytes: Option<Term>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Unknown,
    HostVariable,
    Malloc,
    New,
    HostContainer,
    Registered,
    Pinned,
    Managed,
    Device,
    /// A `__device__` or `__constant__` variable.
    Symbol,
    Shared,
    /// A thread's own variable.
    Private,
}

impl Object {
    pub(crate) fn origin(&self) -> Origin {
        self.origin.get()
    }

    /// A label for the place where it came to be.
    pub(crate) fn describe(&self) -> String {
        let name = if self.name.is_empty() { "this".into() } else { format!("`{}`", self.name) };
        let memory = match self.origin() {
            Origin::Unknown | Origin::Private => "the memory",
            Origin::HostVariable => "a variable in host memory",
            Origin::Malloc | Origin::New | Origin::HostContainer => "pageable host memory",
            Origin::Registered | Origin::Pinned => "pinned host memory",
            Origin::Managed => "managed memory",
            Origin::Device => "device memory",
            Origin::Symbol => "a variable in device memory",
            Origin::Shared => "shared memory",
        };
        format!("{name} is {memory}")
    }
}

impl Origin {
    /// Host memory that a GPU cannot reach.
    pub(crate) fn is_pageable(self) -> bool {
        matches!(self, Self::HostVariable | Self::Malloc | Self::New | Self::HostContainer)
    }
}
