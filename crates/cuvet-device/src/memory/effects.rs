//! What a launch found in memory and what it left there, so that an equal launch need not run.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use twox_hash::XxHash3_128;

use super::layer::{CHUNK_PAGES, Mirror, PAGE};
use super::{Allocation, Memory, Snapshot, Storage};
use crate::parallel;

/// No storage gets to this version.
const UNKNOWN: u64 = u64::MAX;

pub struct Effects {
    /// The smallest first, since any one that has changed spares the digests of the rest.
    inputs: Vec<Input>,
    /// Each page that the launch changed, with its address.
    pages: Vec<(u64, Vec<u8>)>,
    has_host_memory: bool,
    threads: usize,
}

/// An allocation that the launch touched.
struct Input {
    address: u64,
    allocation: Weak<Allocation>,
    /// Of all its bytes before the launch. With none, only the version can show that they are the same.
    digest: Option<u128>,
    /// A version of its memory that is known to have those bytes.
    version: AtomicU64,
}

/// `storage` says where each page is.
fn digest<'a>(size: usize, threads: usize, storage: impl Fn(usize) -> &'a Storage + Sync) -> u128 {
    const SHARE: usize = CHUNK_PAGES * PAGE;
    let of_share = |share: usize| {
        let (mut hasher, mut bytes) = (XxHash3_128::new(), [0; PAGE]);
        for start in (share * SHARE..size.min((share + 1) * SHARE)).step_by(PAGE) {
            let bytes = &mut bytes[..PAGE.min(size - start)];
            storage(start / PAGE).read(start, bytes);
            hasher.write(bytes);
        }
        hasher.finish_128().to_le_bytes()
    };
    XxHash3_128::oneshot(parallel::map(size.div_ceil(SHARE), threads, of_share).as_flattened())
}

fn changed_pages(mirror: &Mirror) -> impl Iterator<Item = (u64, Vec<u8>)> {
    let allocation = &mirror.allocation;
    mirror.written_pages().filter_map(|page| {
        let start = page * PAGE;
        let (mut before, mut after) = ([0; PAGE], [0; PAGE]);
        let length = PAGE.min(allocation.size as usize - start);
        mirror.holding(page)?.read(start, &mut before[..length]);
        allocation.physical.storage.read(start, &mut after[..length]);
        (before != after).then(|| (allocation.address + start as u64, after[..length].to_vec()))
    })
}

impl Memory {
    /// A digest of a few bytes of each large allocation that holds one of `addresses`. It is likely to change with them.
    pub fn probe(&self, addresses: impl Iterator<Item = u64>) -> u64 {
        const LARGE: u64 = 256 << 10;
        const PLACES: usize = 31;
        let (mut digest, mut bytes) = (0, [[0; 32]; PLACES]);
        for allocation in addresses.filter_map(|address| self.find(address)).filter(|found| found.size > LARGE) {
            for (place, bytes) in bytes.iter_mut().enumerate() {
                allocation.physical.storage.read(allocation.size as usize / (2 * PLACES) * (2 * place + 1), bytes);
            }
            digest = XxHash3_128::oneshot_with_seed(digest, bytes.as_flattened()) as u64;
        }
        digest
    }
}

impl Snapshot<'_> {
    /// Whether the launch did more than read and write, or had two addresses for one byte.
    fn is_unusual(&self, mirrors: &[Arc<Mirror>]) -> bool {
        let uses_heap = !self.mallocs.lock().is_empty() || !self.freed.lock().is_empty();
        uses_heap || self.has_external_writes() || mirrors.iter().any(|mirror| mirror.allocation.is_alias)
    }

    /// For a launch that has just run through this snapshot with no atomics, and that read none of the allocations which it
    /// wrote. Run again on what it has left, it changes nothing. That takes no copy and no digest.
    pub fn fixed_point(&self) -> Option<Effects> {
        let mirrors = self.originals.mirrors();
        let input = |mirror: &Arc<Mirror>| {
            let (allocation, is_both) =
                (&mirror.allocation, mirror.is_read.load(Relaxed) && mirror.is_written.load(Relaxed));
            (!is_both && !allocation.kind.is_host_visible()).then(|| Input {
                address: allocation.address,
                allocation: Arc::downgrade(allocation),
                digest: None,
                version: allocation.physical.version().into(),
            })
        };
        let inputs = mirrors.iter().map(input).collect::<Option<_>>().filter(|_| !self.is_unusual(&mirrors))?;
        Some(Effects { inputs, pages: Vec::new(), has_host_memory: false, threads: self.threads })
    }

    /// For a launch that has just run through this snapshot, unless it touched allocations of over `most_touched` bytes,
    /// changed over `most_changed`, or did more than read and write.
    pub fn effects(&self, most_touched: u64, most_changed: u64) -> Option<Effects> {
        let mut mirrors = self.originals.mirrors();
        mirrors.sort_by_key(|mirror| mirror.allocation.size);
        let allocations = || mirrors.iter().map(|mirror| &mirror.allocation);
        let is_too_large = allocations().map(|allocation| allocation.size).sum::<u64>() > most_touched;
        if is_too_large || !self.saves_pages || self.is_unusual(&mirrors) {
            return None;
        }
        let mut changed = mirrors.iter().flat_map(|mirror| changed_pages(mirror));
        let pages = changed.by_ref().take(most_changed as usize / PAGE).collect();
        let input = |mirror: &Arc<Mirror>| {
            let Allocation { address, size, physical, .. } = &*mirror.allocation;
            Input {
                address: *address,
                allocation: Arc::downgrade(&mirror.allocation),
                digest: Some(digest(*size as usize, self.threads, |page| {
                    mirror.holding(page).unwrap_or(&physical.storage)
                })),
                version: UNKNOWN.into(),
            }
        };
        let has_host_memory = allocations().any(|allocation| allocation.kind.is_host_visible());
        changed.next().is_none().then(|| Effects {
            inputs: mirrors.iter().map(input).collect(),
            pages,
            has_host_memory,
            threads: self.threads,
        })
    }
}

impl Effects {
    pub fn changed_bytes(&self) -> u64 {
        self.pages.iter().map(|(_, bytes)| bytes.len() as u64).sum()
    }

    pub fn has_host_memory(&self) -> bool {
        self.has_host_memory
    }

    /// Whether the launch's allocations hold what they did before it. `is_alone` says that nothing else can be writing
    /// them, so that an unchanged version means unchanged bytes.
    pub fn applies(&self, memory: &Memory, is_alone: bool) -> bool {
        let is_as_before = |input: &Input| {
            let found = memory.find(input.address).filter(|found| Arc::as_ptr(found) == input.allocation.as_ptr());
            found.is_some_and(|allocation| {
                let (physical, version) = (&allocation.physical, allocation.physical.version());
                let known = input.version.swap(UNKNOWN, Relaxed);
                let is_same = is_alone && known == version
                    || input.digest.is_some_and(|then| {
                        digest(allocation.size as usize, self.threads, |_| &physical.storage) == then
                    });
                input.version.store(if is_same && is_alone { version } else { UNKNOWN }, Relaxed);
                is_same
            })
        };
        self.inputs.iter().all(is_as_before)
    }

    /// Makes the launch's writes. Those to an allocation that has just been freed are lost, as the launch's would be.
    pub fn apply(&self, memory: &Memory) {
        self.pages.iter().for_each(|(address, bytes)| _ = memory.write(*address, bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Kind, View};
    use super::*;

    #[test]
    fn a_launch_is_a_fixed_point_if_it_reads_nothing_that_it_writes_and_until_anything_is_written() {
        let memory = Memory::new();
        let [first, second] = [(); 2].map(|()| memory.allocate(100, Kind::Device).unwrap());
        let run = |read: &Arc<Allocation>| {
            let snapshot = Snapshot::without_pages(&memory);
            for (allocation, write) in [(read, false), (&second, true)] {
                View::Recorded(&snapshot).region(allocation.clone()).open(write).unwrap();
            }
            snapshot.fixed_point()
        };
        assert!(run(&second).is_none());
        for changed in [&first, &second] {
            let effects = run(&first).unwrap();
            assert!(effects.applies(&memory, true) && effects.applies(&memory, true));
            memory.write(changed.address(), &[1]).unwrap();
            assert!(!effects.applies(&memory, true));
        }
    }

    #[test]
    fn writes_are_repeated_only_on_the_same_bytes() {
        let memory = Memory::new();
        let allocation = memory.allocate(10_000, Kind::Device).unwrap();
        let (address, snapshot) = (allocation.address(), Snapshot::new(&memory));
        let region = View::Recorded(&snapshot).region(allocation);
        let (storage, _) = region.open(true).unwrap();
        region.touch(9000, 9000, true);
        storage.write(9000, &[7]);
        assert!(snapshot.effects(9999, u64::MAX).is_none() && snapshot.effects(u64::MAX, 0).is_none());
        let effects = snapshot.effects(10_000, 4096).unwrap();
        assert!(!effects.applies(&memory, true));

        for _ in 0..2 {
            memory.fill(address, 10_000, 0).unwrap();
            assert!(effects.applies(&memory, true));
            effects.apply(&memory);
            let mut byte = [0];
            memory.read(address + 9000, &mut byte).unwrap();
            assert_eq!(byte, [7]);
        }
        memory.fill(address, 10_000, 0).unwrap();
        memory.write(address, &[1]).unwrap();
        assert!(!effects.applies(&memory, true));
    }
}
