//! Who last wrote and read each word, in so little detail that it is cheap. It is the filter before the race replay:
//! it suspects every race, and also many accesses that fences, flags or warp operations have ordered.
//!
//! These are FastTrack's epochs (Flanagan and Freund, 2009), with barriers as the only synchronization. Each stretch of
//! a block between two barriers, a phase, gets a range of numbers, and each thread one of them. A stamp is that number,
//! with the access's width in its two low bits.

use std::ops::Range;

use cuvet_engine::{AddressRun, Simd};
use cuvet_ir::{Agent, Op, Proxy, Scope, Space};

use super::epoch_pages::{PAGE_WORDS, Pages};

/// Numbers that a phase has beyond one for each thread.
pub(super) const SPARE_NUMBERS: u32 = 5;
/// In place of a width: several readers or, one number higher, atomics.
const SEVERAL: u32 = 3;
const ATOMIC: u32 = 4 + SEVERAL;
const CHUNK: usize = 16;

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
            let (page, at) = (pages.page(word / PAGE_WORDS), word % PAGE_WORDS);
            let (written, read) = (&mut page.writes[at], &mut page.reads[at]);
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
        let (page, at) = (pages.page(word / PAGE_WORDS), word % PAGE_WORDS);
        self.times.touch(self.touch, mine, self.own, &mut page.writes[at], &mut page.reads[at])
    }

    /// Whether any of the run's accesses may race. `offset` is that of its address.
    #[inline(always)]
    pub(super) fn run(&self, pages: &mut impl Pages, offset: usize, run: AddressRun) -> bool {
        let thread = self.first_thread + run.lane as u32;
        let stamp = |thread: u32, width: u32| self.times.phase + ((thread + SPARE_NUMBERS) << 2 | width);
        if self.bytes < 4 {
            // Neighbours in one word get one stamp: if that is equal, then so are the threads or else the bytes differ.
            return (0..run.count).fold(false, |may_race, lane| {
                let at = offset + lane * run.stride as usize;
                let mine = stamp(thread + lane as u32, self.bytes) - ((at as u32 % 4 / self.bytes) << 2);
                may_race | self.word(pages, at / 4, mine)
            });
        }
        let (start, words) = (offset / 4, self.bytes as usize / 4);
        if run.stride == 0 || run.count == 1 {
            // A second lane shows all that more of them would.
            return (0..run.count.min(2) as u32).fold(false, |any, lane| {
                (0..words).fold(any, |any, word| any | self.word(pages, start + word, stamp(thread + lane, 0)))
            });
        }
        let (count, shift, first) = (run.count * words, words.trailing_zeros(), stamp(thread, 0));
        let (mut done, mut may_race) = (0, false);
        while done < count {
            let (page, at) = (pages.page((start + done) / PAGE_WORDS), (start + done) % PAGE_WORDS);
            let within = at..PAGE_WORDS.min(at + count - done);
            let (writes, reads) = (&mut page.writes[within.clone()], &mut page.reads[within.clone()]);
            let mine = move |word: usize| first.wrapping_add((done.wrapping_add(word) as u32 >> shift) << 2);
            may_race |= self.simd.run(
                &mut (writes, reads),
                #[inline(always)]
                |(writes, reads), _| match self.touch {
                    AccessKind::Read => self.neighbours(AccessKind::Read, writes, reads, mine),
                    AccessKind::ConstantRead => self.neighbours(AccessKind::ConstantRead, writes, reads, mine),
                    AccessKind::CopyRead => self.neighbours(AccessKind::CopyRead, writes, reads, mine),
                    AccessKind::Write | AccessKind::CopyWrite => {
                        self.neighbours(AccessKind::Write, writes, reads, mine)
                    }
                    AccessKind::Atomic => self.neighbours(AccessKind::Atomic, writes, reads, mine),
                },
            );
            done += within.len();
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
