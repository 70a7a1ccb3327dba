//! Pageable buffers whose addresses a graph or a batch of copies holds, and the end of their lives.
//!
//! A buffer on the heap dies when it is freed. One on the stack is known to be dead once its thread makes a call from
//! further up the stack. A static one never dies.

use std::collections::BTreeMap;
use std::ops::Range;

use cuvet_debuginfo::CallSite;
use cuvet_device::{EventKind, StreamPosition};

use super::Process;
use crate::link::Channel;

/// The usual size of a stack. An address that is further from the stack pointer is on another one, or on none.
const STACK_REACH: u64 = 8 << 20;

/// A call's thread, and the stack pointer of its caller.
#[derive(Clone, Copy)]
pub(crate) struct StackFrame {
    pub(crate) thread: u32,
    pub(crate) pointer: u64,
}

enum Life {
    Alive,
    Freed(CallSite),
    OutOfScope,
}

struct Borrow {
    copy: CallSite,
    frame: StackFrame,
    life: Life,
    last_use: Option<StreamPosition>,
}

/// By address.
#[derive(Default)]
pub(super) struct Borrows(BTreeMap<u64, Borrow>);

impl Process {
    /// Notes that the copy which is set up at `copy` will use the memory at `address` when it runs.
    pub(crate) fn borrow(&self, caller: &Channel, address: u64, frame: StackFrame, copy: CallSite) {
        if !self.session.options.watch_host || !self.is_pageable(address) {
            return;
        }
        let borrows = &mut self.borrows.lock().0;
        let old = borrows.remove(&address);
        if old.as_ref().is_none_or(|old| matches!(old.life, Life::Freed(_))) {
            caller.watch_free(address);
        }
        let last_use = old.filter(|old| matches!(old.life, Life::Alive)).and_then(|old| old.last_use);
        borrows.insert(address, Borrow { copy, frame, life: Life::Alive, last_use });
    }

    /// Notes that such a copy has been issued.
    pub(crate) fn use_borrowed(&self, address: u64, at: StreamPosition) {
        if let Some(borrow) = self.borrows.lock().0.get_mut(&address) {
            borrow.last_use = Some(at);
            self.report_if_dead(borrow);
        }
    }

    fn report_if_dead(&self, borrow: &Borrow) {
        let death = match &borrow.life {
            Life::Alive => return,
            Life::Freed(site) => Some(site.clone()),
            Life::OutOfScope => None,
        };
        if let Some(at) = borrow.last_use {
            self.report(&borrow.copy, EventKind::HostBufferDied { at, copy: borrow.copy.clone(), death });
        }
    }

    pub(crate) fn on_free(&self, caller: &Channel, bytes: Range<u64>) {
        let site = self.stacks.lock().capture_here(caller);
        for (_, borrow) in
            self.borrows.lock().0.range_mut(bytes).filter(|(_, borrow)| matches!(borrow.life, Life::Alive))
        {
            borrow.life = Life::Freed(site.clone());
            self.report_if_dead(borrow);
        }
    }

    /// For each call that the program makes.
    pub(crate) fn note_frame(&self, frame: StackFrame) {
        for (&address, borrow) in
            self.borrows.lock().0.range_mut(frame.pointer.saturating_sub(STACK_REACH)..frame.pointer)
        {
            if matches!(borrow.life, Life::Alive)
                && borrow.frame.thread == frame.thread
                && borrow.frame.pointer <= address
            {
                borrow.life = Life::OutOfScope;
                self.report_if_dead(borrow);
            }
        }
    }
}
