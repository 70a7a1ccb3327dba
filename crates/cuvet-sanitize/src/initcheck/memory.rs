//! What loads and stores carry along.

use cuvet_engine::Mask;
use cuvet_ir::address_map::{CLUSTER_RANK_SHIFT, LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, STACK_TOP, window_of};
use cuvet_ir::{Access, Op, Space};
use cuvet_report::Rule;
use smallvec::{SmallVec, smallvec};

use super::shared::{SharedWords, words_between};
use super::{CLEAN, History, Meta, NOT_YET_READ, Parts, Step, UNINITIALIZED};
use crate::LaunchContext;
use crate::log::{RawFinding, access_of, bytes};
use crate::provenance::Pointer;
use crate::shadow::AllocationShadow;
use crate::suppress::Reach;

/// No thread's stack is deeper, in words.
const DEEPEST: usize = 1 << 18;

fn local_index(address: u64) -> Option<usize> {
    let index = u64::from(STACK_TOP - 1).checked_sub(address - LOCAL_WINDOW)? as usize / 4;
    (index < DEEPEST).then_some(index)
}

/// The bits of its word that an access of `bytes` covers.
fn covered(address: u64, bytes: u8) -> u32 {
    if bytes < 4 { !(u32::MAX << (8 * bytes)) << (8 * (address % 4)) } else { u32::MAX }
}

fn stored(old: Meta, new: Meta, address: u64, bytes: u8) -> Meta {
    if bytes >= 4 {
        return new;
    }
    let (kept, added) = (
        old.uninitialized & !covered(address, bytes),
        new.uninitialized << (8 * (address % 4)) & covered(address, bytes),
    );
    match (kept, added) {
        (0, 0) => CLEAN,
        (_, 0) => Meta { uninitialized: kept, ..old },
        _ => Meta { uninitialized: kept | added, ..new },
    }
}

/// The shared memory that has both generic addresses.
fn block_of<'a>(
    blocks: &'a mut Vec<SharedWords>,
    context: &LaunchContext,
    first: u64,
    last: u64,
) -> Option<&'a mut SharedWords> {
    let rank = (first as u32 >> CLUSTER_RANK_SHIFT) as usize;
    let ranks = context.launch.cluster.map_or(1, |cluster| cluster.count()) as usize;
    blocks.resize_with(ranks, || SharedWords::new(context));
    blocks.get_mut(rank).filter(|_| first >> CLUSTER_RANK_SHIFT == last >> CLUSTER_RANK_SHIFT)
}

impl Step<'_, '_, '_, '_> {
    /// Checks the address, and gives the least and the greatest if they are near each other.
    pub(super) fn check_address(&mut self, access: &Access) -> Option<(u64, u64)> {
        let (address, extent) = (&self.cx.instr().src[..access.space.address_words()], self.cx.extent());
        self.require(address, "makes this address");
        self.check_alignment(access, extent);
        let is_in_frame = extent.is_some_and(|(first, last)| first == last && window_of(first) == LOCAL_WINDOW);
        if !is_in_frame && access.space != Space::Param {
            self.launch.summaries.discard();
        }
        let holds_all = |object: u32| {
            extent.is_some_and(|(first, last)| {
                self.launch.objects[object as usize].bounds.holds(first, last - first + u64::from(access.bytes))
            })
        };
        match self.common(address[0]).map(|meta| meta.pointer) {
            Some(Pointer::No) => {}
            Some(Pointer::To(object)) if holds_all(object) => {}
            _ => {
                let teams = self.teams(extent);
                for (lanes, meta) in self.read(address[0], self.cx.lanes()) {
                    if let Pointer::To(object) = meta.pointer {
                        self.check_bounds(object, access, teams.iter().map(|&(address, team)| (address, team & lanes)));
                    }
                }
            }
        }
        extent
    }

    /// The lanes by their address.
    pub(super) fn teams(&self, extent: Option<(u64, u64)>) -> SmallVec<[(u64, Mask); 1]> {
        let lanes = self.cx.lanes();
        match extent {
            Some((first, last)) if first == last => smallvec![(first, lanes)],
            _ => lanes.iter().filter_map(|lane| Some((self.cx.address(lane)?, Mask::only(lane)))).collect(),
        }
    }

    /// Whether all that the access can touch is written and, if `store`, stays so with clean data.
    pub(super) fn is_clean(&mut self, access: &Access, extent: Option<(u64, u64)>, store: bool) -> bool {
        let Some((first, last)) = extent else { return false };
        match window_of(first) {
            LOCAL_WINDOW => false,
            PARAM_WINDOW => true,
            SHARED_WINDOW => {
                let Some(block) = block_of(self.shared, self.initcheck.context, first, last) else { return false };
                if block.are_clean(words_between(first, last + u64::from(access.bytes))) {
                    return true;
                }
                let mut is_clean = true;
                self.cx.each_run(|run| {
                    let end = run.address + (run.count as u64 - 1) * run.stride + u64::from(access.bytes);
                    match store && access.bytes >= 4 && run.address.is_multiple_of(4) {
                        true => block.set_clean(words_between(run.address, end)),
                        false => is_clean &= block.are_clean(words_between(run.address, end)),
                    }
                });
                is_clean
            }
            _ if self.launch.has_spread => false,
            _ if !self.initcheck.follows_global => true,
            _ => self.shadow_of(first).is_some_and(|shadow| last < shadow.range.end && shadow.is_all_written()),
        }
    }

    fn check_bounds(&self, object: u32, access: &Access, mut teams: impl Iterator<Item = (u64, Mask)>) {
        let bounds = &self.launch.objects[object as usize].bounds;
        // The fast pass tells a narrow atomic from an overrun, where the optimiser has brought its parts together.
        let may_enclose = |address: u64| {
            let is_candidate = bounds.space != Space::Local && !matches!(self.cx.instr().op, Op::Store(_));
            is_candidate
                && bounds.shares_word(address)
                && self.initcheck.context.kernel.program().may_be_narrow_atomic(access)
        };
        let is_outside = |address: u64| !bounds.holds(address, access.bytes.into()) && !may_enclose(address);
        let Some((address, lanes)) = teams.find(|&(address, lanes)| !lanes.is_empty() && is_outside(address)) else {
            return;
        };
        // The engine stops at an address that is in no allocation, and that is reported as a fault.
        if bounds.rule() == Rule::OutOfBounds && self.cx.view().find(address).is_none() {
            return;
        }
        if bounds.range == (0..0) {
            let (what, label) = ("uses a variable of a function that has returned", "its frame is gone");
            let describe = || RawFinding {
                advice: Some("return the value instead of its address, or let the caller own the variable".into()),
                ..RawFinding::new(Rule::UseAfterFree, what, self.cx.site(lanes.first()), label)
            };
            return self.initcheck.log.add(Rule::UseAfterFree, self.cx, lanes.first(), 0, describe);
        }
        self.initcheck.log.add(bounds.rule(), self.cx, lanes.first(), 0, || {
            let verb = access_of(&self.cx.instr().op).map_or("", |(_, verb)| verb);
            let what = format!("{verb} {} outside {}", bytes(access.bytes.into()), bounds.name);
            let raw = RawFinding::new(bounds.rule(), what, self.cx.site(lanes.first()), bounds.miss(address));
            match (&self.cx.instr().op, bounds.rule()) {
                // The toolkit's headers read a 16-bit variable as a word, and use half of it.
                (Op::Load(_), Rule::LocalOutOfBounds) if bounds.range.start == address => {
                    raw.suppressible(Reach::InnermostLine)
                }
                // Libraries read past a small array and drop the value.
                (Op::Load(_), Rule::LocalOutOfBounds) => raw.suppressible(Reach::Use),
                _ => raw,
            }
        });
    }

    fn shadow_of(&mut self, address: u64) -> Option<&AllocationShadow> {
        let shadows = &mut self.launch.shadows;
        let found = shadows.iter().position(|shadow| shadow.range.contains(&address)).or_else(|| {
            shadows.truncate(15);
            shadows.insert(0, self.initcheck.context.shadow.of(&*self.cx.view().find(address)?));
            Some(0)
        });
        found.map(|found| &*shadows[found])
    }

    /// As the shadow had it before the launch.
    fn settled_word(&mut self, word: u64) -> Meta {
        let is_followed = self.initcheck.follows_global;
        let Some(shadow) =
            is_followed.then(|| self.shadow_of(word)).flatten().filter(|shadow| !shadow.is_all_written())
        else {
            return CLEAN;
        };
        match u32::from_le_bytes([0, 1, 2, 3].map(|byte| if shadow.was_written(word + byte) { 0 } else { u8::MAX })) {
            0 => CLEAN,
            bytes => match shadow.mask(word) {
                Some(mask) if bytes & mask.uninitialized == 0 => CLEAN,
                Some(mask) => Meta {
                    uninitialized: bytes & mask.uninitialized,
                    history: History::Mask(mask.updates),
                    ..UNINITIALIZED
                },
                None => Meta { uninitialized: bytes, ..UNINITIALIZED },
            },
        }
    }

    fn fetch(&mut self, address: u64, lanes: Mask) -> Parts {
        let meta = match window_of(address) {
            LOCAL_WINDOW => {
                local_index(address).into_iter().for_each(|index| self.record_stack(index, true, false));
                let Some(word) = local_index(address).and_then(|index| self.group.local.get(index)) else {
                    return [(lanes, UNINITIALIZED)].into_iter().collect();
                };
                return word
                    .parts(lanes)
                    .into_iter()
                    .map(|(lanes, meta)| (lanes, meta.unwrap_or(UNINITIALIZED)))
                    .collect();
            }
            PARAM_WINDOW => CLEAN,
            SHARED_WINDOW => block_of(self.shared, self.initcheck.context, address, address)
                .map_or(CLEAN, |block| block.get(words_between(address, address).start)),
            _ => self.launch.global.get(&(address & !3)).copied().unwrap_or_else(|| self.settled_word(address & !3)),
        };
        [(lanes, meta)].into_iter().collect()
    }

    pub(super) fn end_lifetime(&mut self, offset: u32, bytes: u32) {
        for (frame, lanes) in self.cx.split(0) {
            let start = LOCAL_WINDOW + u64::from(frame.wrapping_add(offset));
            let end = start + u64::from(bytes);
            for address in (start & !3..end).step_by(4) {
                let Some(word) = local_index(address).and_then(|index| self.group.local.get_mut(index)) else {
                    continue;
                };
                let part = start.max(address)..end.min(address + 4);
                if part.end - part.start == 4 {
                    word.remove(lanes);
                    continue;
                }
                for (lanes, meta) in word.parts(lanes).into_iter().filter_map(|(lanes, meta)| Some((lanes, meta?))) {
                    word.set(lanes, part.clone().fold(meta, |meta, byte| stored(meta, UNINITIALIZED, byte, 1)));
                }
            }
        }
    }

    /// What `lanes` get from the word at `address`.
    pub(super) fn loaded(&mut self, address: u64, lanes: Mask, access: &Access) -> Parts {
        let mut parts = self.fetch(address, lanes);
        for (lanes, meta) in &mut parts {
            let uninitialized = (meta.uninitialized & covered(address, access.bytes))
                >> if access.bytes < 4 { 8 * (address % 4) } else { 0 };
            if uninitialized == 0 {
                *meta = if access.bytes < 4 || meta.uninitialized != 0 { CLEAN } else { *meta };
                continue;
            }
            if meta.origin == NOT_YET_READ {
                let rule = match window_of(address) {
                    LOCAL_WINDOW => Rule::UninitializedLocal,
                    SHARED_WINDOW => Rule::UninitializedShared,
                    _ => Rule::UninitializedGlobal,
                };
                meta.origin = self.origin(rule, lanes.first(), (rule == Rule::UninitializedGlobal).then_some(address));
            }
            meta.uninitialized = uninitialized;
        }
        parts
    }

    pub(super) fn load(&mut self, access: &Access) {
        let (instr, extent) = (self.cx.instr(), self.check_address(access));
        let teams = if self.is_clean(access, extent, false) { SmallVec::new() } else { self.teams(extent) };
        for (word, &reg) in instr.dst.iter().enumerate() {
            self.write(reg, self.cx.lanes(), CLEAN);
            for &(address, lanes) in &teams {
                let parts = self.loaded(address.wrapping_add(4 * word as u64), lanes, access);
                parts.into_iter().filter(|part| part.1 != CLEAN).for_each(|(lanes, meta)| self.write(reg, lanes, meta));
            }
        }
    }

    pub(super) fn put(&mut self, address: u64, lanes: Mask, bytes: u8, meta: Meta) {
        match window_of(address) {
            LOCAL_WINDOW => {
                let Some(index) = local_index(address) else { return };
                self.record_stack(index, bytes < 4, true);
                let word = self.group.stack_word_mut(index);
                if bytes >= 4 {
                    return word.set(lanes, meta);
                }
                word.parts(lanes).into_iter().for_each(|(lanes, old)| {
                    word.set(lanes, stored(old.unwrap_or(UNINITIALIZED), meta, address, bytes))
                });
            }
            // Another thread's stack is not this one's, so pointers stay behind.
            SHARED_WINDOW => {
                let Some(block) = block_of(self.shared, self.initcheck.context, address, address) else { return };
                let word = words_between(address, address).start;
                block.set(word, stored(block.get(word), Meta { pointer: Pointer::No, ..meta }, address, bytes));
            }
            _ => {
                let is_kept = meta.is_computed && meta.uninitialized & covered(0, bytes) != 0;
                if is_kept {
                    self.report_use(meta, lanes.first(), "goes into what is stored here");
                }
                let (word, meta) = (address & !3, if is_kept || meta.uninitialized == 0 { CLEAN } else { meta });
                self.launch.has_spread |= meta != CLEAN;
                let known = self.launch.global.get(&word).copied();
                let old = known.unwrap_or_else(|| self.settled_word(word));
                if known.is_some() || old != CLEAN || meta != CLEAN {
                    self.launch.global.insert(word, stored(old, meta, address, bytes));
                }
            }
        }
    }

    pub(super) fn store(&mut self, access: &Access) {
        let (extent, data) = (self.check_address(access), &self.cx.instr().src[access.space.address_words()..]);
        if data.iter().all(|&src| self.common(src).is_some_and(|meta| meta.uninitialized == 0))
            && self.is_clean(access, extent, true)
        {
            return;
        }
        let teams = self.teams(extent);
        for (word, &src) in data.iter().enumerate() {
            for (part, meta) in self.read(src, self.cx.lanes()) {
                let within = teams
                    .iter()
                    .map(|&(address, lanes)| (address, lanes & part))
                    .filter(|(_, lanes)| !lanes.is_empty());
                within.for_each(|(address, lanes)| {
                    self.put(address.wrapping_add(4 * word as u64), lanes, access.bytes, meta)
                });
            }
        }
    }

    /// The arguments are packed on the stack, where a gap between two of them stays unwritten and unread.
    pub(super) fn print(&mut self) {
        let lanes = self.cx.lanes();
        let buffer = u64::from(self.cx.source(2, lanes.first())) | u64::from(self.cx.source(3, lanes.first())) << 32;
        let format = u64::from(self.cx.source(0, lanes.first())) | u64::from(self.cx.source(1, lanes.first())) << 32;
        let mut offset = 0u64;
        for size in crate::undefined::argument_sizes(self.cx.view(), format)
            .into_iter()
            .filter(|_| window_of(buffer) == LOCAL_WINDOW)
        {
            offset = offset.next_multiple_of(size);
            let parts = self.fetch(buffer + offset, lanes);
            parts
                .into_iter()
                .filter(|part| part.1.uninitialized != 0)
                .for_each(|(lanes, meta)| self.report_use(meta, lanes.first(), "is printed here"));
            offset += size;
        }
    }
}
