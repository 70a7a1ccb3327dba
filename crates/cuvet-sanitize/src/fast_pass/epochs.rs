//! Who last wrote and read each word, in so little detail that it is cheap. It is the filter before the race replay:
//! it suspects every race, and also many accesses that fences, flags or warp operations have ordered.
//!
//! These are FastTrack's epochs (Flanagan and Freund, 2009), with barriers as the only synchronization. Each stretch of
//! a block between two barriers, a phase, gets a range of numbers, and each thread one of them. A stamp is that number,
//! with the access's width in its two low bits.
//!
//! Neighbouring lanes mostly access whole sectors. A sector then has one stamp, that of its first word, with the logarithm
//! of the words of each lane in its low bits. Any other access splits the sector for the rest of the launch.

use std::ops::Range;

use cuvet_engine::{AddressRun, Simd};
use cuvet_ir::{Agent, Op, Proxy, Scope, Space};

use super::epoch_pages::{PAGE_WORDS, Page, Pages, SECTOR_WORDS};

/// Numbers that a phase has beyond one for each thread.
pub(super) const SPARE_NUMBERS: u32 = 5;
/// In place of a width: several readers or, one number higher, atomics.
const SEVERAL: u32 = 3;
const ATOMIC: u32 = 4 + SEVERAL;
/// After the launch's first stamp: the write stamp of a sector that is split.
const SPLIT: u32 = 1;
const CHUNK: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AccessKind {
    Read,
    Write,
    Atomic,
    /// Through the non-coherent cache, where no write of the launch may show.
    ConstantRead,
    /// By an asynchronous copy, which no barrier ends.
    CopyRead,
    CopyWrite,
}

impl AccessKind {
    /// An atomic whose scope may leave out another block counts as a write.
    pub(super) fn of(op: &Op) -> AccessKind {
        match op {
            Op::Load(access) if access.agent == Agent::AsyncCopy => AccessKind::CopyRead,
            Op::Store(access) if access.agent == Agent::AsyncCopy => AccessKind::CopyWrite,
            Op::Load(access) if access.proxy == Proxy::NonCoherent => AccessKind::ConstantRead,
            Op::Load(_) => AccessKind::Read,
            Op::Atomic(access, _)
                if access.space == Space::Shared || access.order.scope().is_none_or(|scope| scope >= Scope::Device) =>
            {
                AccessKind::Atomic
            }
            _ => AccessKind::Write,
        }
    }

    #[inline(always)]
    pub(super) fn writes(self) -> bool {
        matches!(self, AccessKind::Write | AccessKind::Atomic | AccessKind::CopyWrite)
    }
}

/// The first stamp of the launch, of the block, and of the block's present phase.
#[derive(Clone, Copy, Default)]
pub(super) struct Times {
    pub(super) launch: u32,
    pub(super) block: u32,
    pub(super) phase: u32,
}

impl Times {
    /// Whether no barrier or launch has come between.
    #[inline(always)]
    fn is_live(self, stamp: u32) -> bool {
        (stamp >= self.launch) & (stamp.wrapping_sub(self.block) >= self.phase.wrapping_sub(self.block))
    }

    /// What stands for a live stamp and ours together. If that is another block's, no barrier ends it.
    #[inline(always)]
    fn merged(self, stamp: u32, own: u32, marker: u32) -> u32 {
        if stamp.wrapping_sub(self.phase) < own { self.phase + marker } else { self.launch + marker }
    }

    /// Makes the stamps of a sector's words count.
    #[inline(always)]
    fn split(self, page: &mut Page, sector: usize) {
        let written = std::mem::replace(&mut page.sectors.writes[sector], self.launch + SPLIT);
        if written == self.launch + SPLIT {
            return;
        }
        let spread = |stamp: u32| -> [u32; SECTOR_WORDS] {
            let is_one_for_all = stamp < self.launch || stamp & 3 == SEVERAL;
            let (first, shift) = if is_one_for_all { (stamp, 3) } else { (stamp & !3, stamp & 3) };
            std::array::from_fn(|word| first.wrapping_add((word as u32 >> shift) << 2))
        };
        page.words.writes.as_chunks_mut().0[sector] = spread(written);
        page.words.reads.as_chunks_mut().0[sector] = spread(page.sectors.reads[sector]);
    }

    /// The write stamp and the read stamp of one word.
    #[inline(always)]
    fn word(self, pages: &mut impl Pages, word: usize) -> (&mut u32, &mut u32) {
        let (mut page, at) = (pages.page(word / PAGE_WORDS), word % PAGE_WORDS);
        self.split(&mut page, at / SECTOR_WORDS);
        (&mut page.words.writes[at], &mut page.words.reads[at])
    }

    /// Updates one word's stamps. Whether the access may race.
    #[inline(always)]
    fn touch(self, touch: AccessKind, mine: u32, own: u32, written: &mut u32, read: &mut u32) -> bool {
        let is_others = |stamp: u32| self.is_live(stamp) & (stamp != mine);
        let (other_wrote, other_read) = (is_others(*written), is_others(*read));
        match touch {
            AccessKind::Read | AccessKind::ConstantRead => {
                *read = if other_read { self.merged(*read, own, SEVERAL) } else { mine };
                if touch == AccessKind::Read { other_wrote } else { *written >= self.launch }
            }
            AccessKind::CopyRead => {
                *read = self.launch + SEVERAL;
                other_wrote
            }
            AccessKind::Write | AccessKind::CopyWrite => {
                *written = mine;
                other_wrote | other_read
            }
            AccessKind::Atomic => {
                let was_plain = *written & 3 != SEVERAL;
                // A plain write that this atomic follows may still race with another block's, as a read would.
                *read = if was_plain & (*written >= self.launch) & !self.is_live(*read) { *written } else { *read };
                *written = if other_wrote { self.merged(*written, own, ATOMIC) } else { self.phase + ATOMIC };
                other_wrote & was_plain | other_read
            }
        }
    }

    /// Updates the stamps of a bulk copy's words. No barrier ends its access, and it needs a proxy fence after any write.
    pub(super) fn touch_in_bulk(self, touch: AccessKind, pages: &mut impl Pages, words: Range<u64>) -> bool {
        words.map(|word| word as usize).fold(false, |may_race, word| {
            let (written, read) = self.word(pages, word);
            let only_updated = touch == AccessKind::Atomic && *written == self.launch + ATOMIC;
            let conflicts = *written >= self.launch && !only_updated || touch.writes() && self.is_live(*read);
            match touch {
                AccessKind::Atomic => *written = self.launch + ATOMIC,
                AccessKind::Write => *written = self.launch,
                _ => *read = self.launch + SEVERAL,
            }
            may_race | conflicts
        })
    }
}

/// One instruction's accesses.
#[derive(Clone, Copy)]
pub(super) struct EpochUpdate {
    pub(super) touch: AccessKind,
    pub(super) times: Times,
    pub(super) bytes: u32,
    pub(super) first_thread: u32,
    /// How many stamps a phase has.
    pub(super) own: u32,
    pub(super) simd: Simd,
}

impl EpochUpdate {
    #[inline(always)]
    fn word(&self, pages: &mut impl Pages, word: usize, mine: u32) -> bool {
        let (written, read) = self.times.word(pages, word);
        self.times.touch(self.touch, mine, self.own, written, read)
    }

    /// Whether any of the run's accesses may race. `offset` is that of its address.
    #[inline(always)]
    pub(super) fn run(&self, pages: &mut impl Pages, offset: usize, run: AddressRun) -> bool {
        let thread = self.first_thread + run.lane as u32;
        let stamp = |thread: u32, width: u32| self.times.phase + ((thread + SPARE_NUMBERS) << 2 | width);
        // Neighbours in one word get one stamp: if that is equal, then so are the threads or else the bytes differ.
        let first = match self.bytes {
            1 | 2 => stamp(thread, self.bytes) - ((offset as u32 % 4 / self.bytes) << 2),
            _ => stamp(thread, 0),
        };
        let (start, words) = (offset / 4, (self.bytes as usize).div_ceil(4));
        if run.stride == 0 || run.count == 1 {
            // A second lane shows all that more of them would.
            return (0..run.count.min(2) as u32).fold(false, |any, lane| {
                (0..words).fold(any, |any, word| any | self.word(pages, start + word, first + (lane << 2)))
            });
        }
        let end = (offset + run.count * self.bytes as usize).div_ceil(4);
        let (width, mut may_race) = (self.bytes.trailing_zeros(), false);
        for index in start / PAGE_WORDS..end.div_ceil(PAGE_WORDS) {
            let base = index * PAGE_WORDS;
            let (words, skipped) = (start.max(base) - base..PAGE_WORDS.min(end - base), base.wrapping_sub(start));
            // The stamp of the page's word.
            let mine = move |word: usize| first.wrapping_add(((skipped.wrapping_add(word) as u32) << 2 >> width) << 2);
            let has_whole_items = (2..=4).contains(&width) && start.is_multiple_of(1 << (width - 2));
            may_race |= self.simd.run(
                &mut pages.page(index),
                #[inline(always)]
                |page, _| {
                    let (words, code) = (words.start..words.end, has_whole_items.then(|| width - 2));
                    match self.touch {
                        AccessKind::Read => self.in_page(AccessKind::Read, page, words, code, mine),
                        AccessKind::ConstantRead => self.in_page(AccessKind::ConstantRead, page, words, code, mine),
                        AccessKind::CopyRead => self.in_page(AccessKind::CopyRead, page, words, code, mine),
                        AccessKind::Write | AccessKind::CopyWrite => {
                            self.in_page(AccessKind::Write, page, words, code, mine)
                        }
                        AccessKind::Atomic => self.in_page(AccessKind::Atomic, page, words, code, mine),
                    }
                },
            );
        }
        may_race
    }

    /// `code` is for the low bits of a sector's stamp, if one can stand for these accesses.
    #[inline(always)]
    fn in_page(
        &self,
        touch: AccessKind,
        page: &mut Page,
        words: Range<usize>,
        code: Option<u32>,
        mine: impl Fn(usize) -> u32 + Copy,
    ) -> bool {
        let (whole, split) = (words.start.div_ceil(SECTOR_WORDS)..words.end / SECTOR_WORDS, self.times.launch + SPLIT);
        let is_any_split = |stamps: &[u32]| stamps.iter().fold(false, |any, &one| any | (one == split));
        if let Some(code) = code
            && whole.len() * SECTOR_WORDS == words.len()
            && !is_any_split(&page.sectors.writes[whole.clone()])
        {
            let (writes, reads) = (&mut page.sectors.writes[whole.clone()], &mut page.sectors.reads[whole]);
            let (first, step) = (mine(words.start) | code, (SECTOR_WORDS as u32 >> code) << 2);
            return self.neighbours(touch, writes, reads, move |index| first + index as u32 * step);
        }
        let (mut may_race, mut sector) = (false, words.start / SECTOR_WORDS);
        while sector * SECTOR_WORDS < words.end {
            // The next stretch is of sectors that all stay whole, or that all do not.
            let stamps = &page.sectors.writes;
            let stays_whole = |sector: usize| code.is_some() && whole.contains(&sector) && stamps[sector] != split;
            let (is_whole, last) = (stays_whole(sector), words.end.div_ceil(SECTOR_WORDS));
            let end = match is_whole && !is_any_split(&stamps[sector..whole.end]) {
                true => whole.end,
                false => (sector..last).find(|&next| stays_whole(next) != is_whole).unwrap_or(last),
            };
            let (first, step, code, writes, reads) = if is_whole {
                let (writes, reads) = (&mut page.sectors.writes[sector..end], &mut page.sectors.reads[sector..end]);
                (sector * SECTOR_WORDS, SECTOR_WORDS.ilog2(), code.unwrap_or(0), writes, reads)
            } else {
                (sector..end).for_each(|sector| self.times.split(page, sector));
                let part = words.start.max(sector * SECTOR_WORDS)..words.end.min(end * SECTOR_WORDS);
                (part.start, 0, 0, &mut page.words.writes[part.clone()], &mut page.words.reads[part])
            };
            may_race |= self.neighbours(touch, writes, reads, move |index| mine(first + (index << step)) | code);
            sector = end;
        }
        may_race
    }

    /// `touch` is a constant at each call, so that the loop has no branch and is vectorised.
    #[inline(always)]
    fn neighbours(
        &self,
        touch: AccessKind,
        writes: &mut [u32],
        reads: &mut [u32],
        mine: impl Fn(usize) -> u32,
    ) -> bool {
        let (times, own, mut may_race) = (self.times, self.own, [0u32; CHUNK]);
        let ((writes, last_writes), (reads, last_reads)) =
            (writes.as_chunks_mut::<CHUNK>(), reads.as_chunks_mut::<CHUNK>());
        for (chunk, (writes, reads)) in writes.iter_mut().zip(reads).enumerate() {
            let (mut written, mut read) = (*writes, *reads);
            for word in 0..CHUNK {
                let mine = mine(chunk * CHUNK + word);
                may_race[word] |= u32::from(times.touch(touch, mine, own, &mut written[word], &mut read[word]));
            }
            if touch != AccessKind::Write {
                *reads = read;
            }
            if touch.writes() {
                *writes = written;
            }
        }
        for (word, (written, read)) in last_writes.iter_mut().zip(last_reads).enumerate() {
            may_race[0] |= u32::from(times.touch(touch, mine(writes.len() * CHUNK + word), own, written, read));
        }
        may_race.iter().fold(0, |any, word| any | word) != 0
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;
    use crate::fast_pass::ShadowEpochs;

    const OWN: u32 = (256 + SPARE_NUMBERS) << 2;

    /// An access by the first threads of a block, in one of its phases.
    fn access(touch: AccessKind, block: u32, phase: u32, bytes: u32) -> EpochUpdate {
        let start = 16 + 8 * OWN * block;
        let times = Times { launch: 4, block: start, phase: start + phase * OWN };
        EpochUpdate { touch, times, bytes, first_thread: 0, own: OWN, simd: Simd::widest() }
    }

    fn lanes(how: &EpochUpdate, lane: usize, count: usize) -> AddressRun {
        AddressRun { address: 0, lane, count, stride: how.bytes.into() }
    }

    fn second_is_suspect(first: (AccessKind, u32, u32, usize), second: (AccessKind, u32, u32, usize)) -> bool {
        let mut epochs = ShadowEpochs::new(4).unwrap();
        let mut touch = |(touch, block, phase, thread)| {
            let how = access(touch, block, phase, 4);
            how.run(&mut epochs, 0, lanes(&how, thread, 1))
        };
        assert!(!touch(first));
        touch(second)
    }

    #[test]
    fn a_conflict_between_threads_is_suspect_until_a_barrier() {
        use AccessKind::*;
        for (first, second) in [(Write, Read), (Read, Write), (Write, Write), (Write, Atomic), (Atomic, Read)] {
            assert!(second_is_suspect((first, 0, 0, 0), (second, 0, 0, 1)));
            assert!(!second_is_suspect((first, 0, 0, 0), (second, 0, 1, 1)));
            assert!(second_is_suspect((first, 0, 0, 0), (second, 1, 1, 0)), "no barrier spans two blocks");
        }
    }

    #[test]
    fn reads_and_atomics_do_not_conflict_among_themselves() {
        for touch in [AccessKind::Read, AccessKind::Atomic] {
            assert!(!second_is_suspect((touch, 0, 0, 0), (touch, 1, 0, 1)));
        }
    }

    #[test]
    fn a_run_is_followed_across_pages() {
        let (write, read) = (access(AccessKind::Write, 0, 0, 16), access(AccessKind::Read, 0, 0, 4));
        let (mut epochs, start) = (ShadowEpochs::new(3 << 12).unwrap(), 4096 - 100);
        assert!(!write.run(&mut epochs, start, lanes(&write, 0, 255)));
        for word in 0..4 * 255 {
            assert!(!read.run(&mut epochs, start + 4 * word, lanes(&read, word / 4, 1)), "{word} is the thread's own");
            assert!(read.run(&mut epochs, start + 4 * word, lanes(&read, 255, 1)), "{word} is another's");
        }
        assert!(!read.run(&mut epochs, start + 16 * 255, lanes(&read, 0, 1)));
    }

    proptest::proptest! {
        /// Lane by lane, every sector is split.
        #[test]
        fn sectors_miss_no_race_that_words_show(
            accesses in proptest::collection::vec((0..3usize, 0..5u32, 0..40usize, 0..3usize, 2..40usize), 1..5),
        ) {
            let (mut by_runs, mut by_lanes) = (ShadowEpochs::new(8192).unwrap(), ShadowEpochs::new(8192).unwrap());
            let is_one_width = accesses.iter().all(|one| one.1 == accesses[0].1);
            for (kind, width, item, lane, count) in accesses {
                let how = access([AccessKind::Read, AccessKind::Write, AccessKind::Atomic][kind], 0, 0, 1 << width);
                let (offset, lane) = (3968 + (item << width), item + lane / 2);
                let suspected = how.run(&mut by_runs, offset, lanes(&how, lane, count));
                let each = |next: usize| how.run(&mut by_lanes, offset + (next << width), lanes(&how, lane + next, 1));
                let shown = (0..count).map(each).filter(|&may_race| may_race).count() > 0;
                proptest::prop_assert!(suspected == shown || suspected && !is_one_width);
            }
        }
    }

    #[test]
    fn of_two_host_threads_that_write_at_once_one_sees_the_other() {
        const ROUNDS: usize = 20_000;
        let (epochs, arrivals) = (ShadowEpochs::new(64 * ROUNDS as u64).unwrap(), AtomicUsize::new(0));
        let write_all = |block: u32| -> Vec<bool> {
            let how = access(AccessKind::Write, block, 0, 4);
            let write = |round: usize| {
                arrivals.fetch_add(1, SeqCst);
                // The threads should stay abreast, but must not depend on both having a core.
                (0..2000).find(|_| arrivals.load(SeqCst) >= 2 * (round + 1));
                how.run(&mut epochs.locker(), 64 * round, lanes(&how, 0, 16))
            };
            (0..ROUNDS).map(write).collect()
        };
        let (ours, theirs) = std::thread::scope(|scope| {
            let other = scope.spawn(|| write_all(1));
            (write_all(0), other.join().unwrap())
        });
        assert_eq!(ours.iter().zip(theirs).filter(|&(&ours, theirs)| !ours && !theirs).count(), 0);
    }
}
