//! Pages that the guest and the device both see. Each lies in the memory file at the offset that is its address.

use std::io;
use std::ops::Range;

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_FIXED_NOREPLACE, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED};
use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::FallocateFlags;

use super::{Channel, Gone, Link};
use crate::protocol::{DATA_BYTES, action};

pub(crate) const PAGE: u64 = 4096;
const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
const EMPTY: i32 = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
/// One read or write moves less than 2 GiB.
const LARGEST_STEP: u64 = 1 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Nothing = libc::PROT_NONE as isize,
    Read = libc::PROT_READ as isize,
    ReadWrite = READ_WRITE as isize,
}

type Syscall = [u64; 7];

fn mmap(pages: &Range<u64>, access: i32, flags: i32, file: u64) -> Syscall {
    let offset = if flags & MAP_SHARED == 0 { 0 } else { pages.start };
    [libc::SYS_mmap as u64, pages.start, pages.end - pages.start, access as u64, flags as u64, file, offset]
}

fn steps(pages: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    pages.clone().step_by(LARGEST_STEP as usize).map(move |start| start..pages.end.min(start + LARGEST_STEP))
}

impl Link {
    /// The host's view of shared pages.
    pub(crate) fn view(&self, pages: &Range<u64>) -> io::Result<MmapRaw> {
        MmapOptions::new().offset(pages.start).len((pages.end - pages.start) as usize).map_raw(&self.file)
    }

    /// Gives the pages' storage back to the system.
    pub(crate) fn discard(&self, pages: &Range<u64>) {
        // If this fails the pages merely stay until the process ends.
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = rustix::fs::fallocate(&self.file, flags, pages.start, pages.end - pages.start);
    }
}

impl Channel {
    fn expect(&self, action: u32, operands: &[u64], result: u64) -> Result<(), Gone> {
        if self.act(action, operands)? == result { Ok(()) } else { Err(Gone) }
    }

    /// Keeps the guest from using these addresses, so that they fault.
    pub(crate) fn reserve(&self, pages: &Range<u64>) -> Result<(), Gone> {
        self.expect(action::SYSCALL, &mmap(pages, libc::PROT_NONE, EMPTY | MAP_FIXED_NOREPLACE, u64::MAX), pages.start)
    }

    /// Gives false if the guest cannot close pages.
    pub(crate) fn protect(&self, changes: &[(Range<u64>, Access)], leaves_closed_pages: bool) -> bool {
        let entries: Vec<[u64; 3]> =
            changes.iter().map(|(pages, access)| [pages.start, pages.end - pages.start, *access as u64]).collect();
        let chunks = entries.chunks(DATA_BYTES / size_of::<[u64; 3]>());
        let count = chunks.len();
        chunks.enumerate().fold(true, |could, (index, chunk)| {
            self.put_data(bytemuck::cast_slice(chunk));
            let operands = [chunk.len() as u64, (leaves_closed_pages || index + 1 < count).into()];
            !matches!(self.act(action::PROTECT, &operands), Ok(0)) && could
        })
    }

    pub(crate) fn watch_io(&self, pages: &Range<u64>, is_registered: bool) {
        let _ = self.act(action::WATCH_IO, &[pages.start, pages.end, is_registered.into()]);
    }

    pub(crate) fn watch_free(&self, address: u64) {
        let _ = self.act(action::WATCH_FREE, &[address]);
    }

    /// Gives the address of new private pages, or a negated `errno`, which any use of it then fails on.
    pub(super) fn map_fresh(&self, length: u64) -> Result<u64, Gone> {
        self.act(action::SYSCALL, &mmap(&(0..length), READ_WRITE, EMPTY, u64::MAX))
    }

    /// Makes reserved pages shared.
    pub(crate) fn map(&self, pages: &Range<u64>) -> Result<(), Gone> {
        self.expect(
            action::SYSCALL,
            &mmap(pages, READ_WRITE, MAP_SHARED | MAP_FIXED, self.guest_file.get()),
            pages.start,
        )
    }

    /// Undoes [`Channel::map`].
    pub(crate) fn unmap(&self, pages: &Range<u64>) -> Result<(), Gone> {
        self.expect(action::SYSCALL, &mmap(pages, libc::PROT_NONE, EMPTY | MAP_FIXED, u64::MAX), pages.start)
    }

    /// Makes the guest's own pages shared, keeping their contents.
    pub(crate) fn share(&self, pages: Range<u64>) -> Result<(), Gone> {
        let file = self.guest_file.get();
        steps(pages.clone()).try_for_each(|step| {
            let length = step.end - step.start;
            let save = [libc::SYS_pwrite64 as u64, file, step.start, length, step.start, 0, 0];
            let replace = mmap(&step, READ_WRITE, MAP_SHARED | MAP_FIXED, file);
            self.expect(action::SYSCALL_PAIR, &[&save[..], &replace, &[length]].concat(), step.start)
                .inspect_err(|Gone| drop(self.unshare(pages.start..step.start)))
        })
    }

    /// Undoes [`Channel::share`]. Pages that the guest has since unmapped or reused are left alone.
    pub(crate) fn unshare(&self, pages: Range<u64>) -> Result<(), Gone> {
        steps(pages).filter(|step| self.link.is_shared(step)).try_for_each(|step| {
            let length = step.end - step.start;
            let fresh = self.map_fresh(length)?;
            let load = [libc::SYS_pread64 as u64, self.guest_file.get(), fresh, length, step.start, 0, 0];
            let flags = (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED) as u64;
            let replace = [libc::SYS_mremap as u64, fresh, length, length, flags, step.start, 0];
            self.expect(action::SYSCALL_PAIR, &[&load[..], &replace, &[length]].concat(), step.start)?;
            self.link.discard(&step);
            Ok(())
        })
    }
}
