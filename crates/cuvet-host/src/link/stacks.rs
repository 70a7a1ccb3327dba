//! Capturing call sites, and the guest's memory map, which they need.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use cuvet_debuginfo::{Binary, CallSite, Frame, LineLender, script_line};
use rustc_hash::FxHashMap;

use super::{Channel, Link};

/// A stack costs a round trip and an unwinding. After this many from one place, it pays to read the line tables
/// and learn whether that place is enough.
const STACKS_BEFORE_LOOKING: u32 = 256;

/// A line of `/proc/PID/maps`. `procfs` would refuse the whole map if one file's name were not UTF-8.
struct Mapping {
    range: Range<u64>,
    writable: bool,
    executable: bool,
    shared: bool,
    file_offset: u64,
    path: PathBuf,
}

impl Mapping {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let number = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = text()?.split_once('-')?;
        let (access, file_offset) = (text()?, number(text()?)?);
        let [writable, executable, shared] = ['w', 'x', 's'].map(|flag| access.contains(flag));
        let path = OsStr::from_bytes(fields.nth(2)?.trim_ascii_start()).into();
        Some(Self { range: number(start)?..number(end)?, writable, executable, shared, file_offset, path })
    }
}

impl Link {
    fn mappings(&self) -> Option<Vec<Mapping>> {
        let maps = std::fs::read(format!("/proc/{}/maps", self.pid)).ok()?;
        Some(maps.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect())
    }

    pub(crate) fn working_directory(&self) -> PathBuf {
        format!("/proc/{}/cwd", self.pid).into()
    }

    pub(crate) fn thread_count(&self) -> Option<u64> {
        // A folder has two links, and one for each folder in it.
        std::fs::metadata(format!("/proc/{}/task", self.pid)).ok()?.nlink().checked_sub(2)
    }

    pub(crate) fn has_one_thread(&self) -> bool {
        self.thread_count() == Some(1)
    }

    /// Whether replacing these pages would cut the guest off from someone else who sees them.
    pub(crate) fn is_shared_with_others(&self, pages: &Range<u64>) -> bool {
        self.mappings_in(pages).any(|mapping| mapping.shared)
    }

    pub(crate) fn has_read_only(&self, pages: &Range<u64>) -> bool {
        self.mappings_in(pages).any(|mapping| !mapping.writable)
    }

    fn mappings_in(&self, pages: &Range<u64>) -> impl Iterator<Item = Mapping> {
        let overlaps = |mapping: &Mapping| mapping.range.start.max(pages.start) < mapping.range.end.min(pages.end);
        self.mappings().into_iter().flatten().filter(overlaps)
    }

    /// Whether the guest still maps all of these pages from the memory file.
    pub(super) fn is_shared(&self, pages: &Range<u64>) -> bool {
        self.mappings().is_none_or(|mappings| {
            let ours = mappings.iter().filter(|mapping| mapping.file_offset == mapping.range.start);
            let overlaps =
                ours.map(|ours| ours.range.end.min(pages.end).saturating_sub(ours.range.start.max(pages.start)));
            overlaps.sum::<u64>() == pages.end - pages.start
        })
    }
}

enum Place {
    /// It has called this many times, or it is a header's code and only its callers say where the user was.
    NeedsStack(u32),
    UsersOwn(CallSite),
}

#[derive(Default)]
pub(crate) struct Stacks {
    code: Vec<(Mapping, Arc<Binary>)>,
    binaries: FxHashMap<PathBuf, Arc<Binary>>,
    places: FxHashMap<u64, Place>,
    lender: Option<Arc<dyn LineLender>>,
    /// Whether the process has been found not to be a Python interpreter.
    is_native: bool,
}

impl Stacks {
    pub(crate) fn new(lender: Option<Arc<dyn LineLender>>) -> Self {
        Self { lender, ..Self::default() }
    }

    /// Call when the guest may have loaded or unloaded code.
    pub(crate) fn forget_addresses(&mut self) {
        self.code.clear();
        self.places.clear();
    }

    /// The site of the call in progress. `configured_at` is the return address of its `<<<>>>`, if it has one.
    pub(crate) fn capture(&mut self, channel: &Channel, return_address: u64, configured_at: Option<u64>) -> CallSite {
        let innermost = configured_at.unwrap_or(return_address);
        let calls = match self.places.entry(innermost).or_insert(Place::NeedsStack(0)) {
            Place::UsersOwn(site) => return site.clone(),
            Place::NeedsStack(calls) => std::mem::replace(calls, calls.saturating_add(1)),
        };
        if calls == STACKS_BEFORE_LOOKING && self.is_native {
            let site = self.locate(&channel.link, &[innermost]);
            if site.is_surely_users() {
                self.places.insert(innermost, Place::UsersOwn(site.clone()));
                return site;
            }
        }
        let stack = channel.backtrace().unwrap_or_default();
        let callers = stack.into_iter().skip_while(|&address| address != return_address).skip(1);
        let addresses: Vec<_> = configured_at.into_iter().chain([return_address]).chain(callers).collect();
        let traceback = (!self.is_native).then(|| channel.script_stack()).flatten();
        self.is_native = traceback.is_none();
        self.locate(&channel.link, &addresses).in_script(traceback.as_deref().and_then(script_line))
    }

    /// The site of an instruction that has faulted.
    pub(crate) fn capture_fault(&mut self, channel: &Channel, instruction: u64) -> CallSite {
        let stack = channel.backtrace().unwrap_or_default();
        let callers = stack.into_iter().skip_while(|&address| address != instruction).skip(1);
        // A frame is taken to lie just past the instruction that it is about.
        let addresses: Vec<_> = [instruction.wrapping_add(1)].into_iter().chain(callers).collect();
        self.locate(&channel.link, &addresses)
    }

    /// The site of a call to one of the C library's functions that the guest stands in for.
    pub(crate) fn capture_here(&mut self, channel: &Channel) -> CallSite {
        self.locate(&channel.link, &channel.backtrace().unwrap_or_default())
    }

    fn locate(&mut self, link: &Link, addresses: &[u64]) -> CallSite {
        if addresses.iter().any(|&address| self.frame(address).is_none()) {
            let code = link.mappings().into_iter().flatten().filter(|mapping| mapping.executable).map(|mapping| {
                let known = self.binaries.entry(mapping.path.clone());
                let binary =
                    known.or_insert_with_key(|path| Arc::new(Binary::new(path.clone(), self.lender.clone()))).clone();
                (mapping, binary)
            });
            self.code = code.collect();
        }
        CallSite::new(addresses.iter().filter_map(|&address| self.frame(address)))
    }

    fn frame(&self, address: u64) -> Option<Frame> {
        let (mapping, binary) = self.code.iter().find(|(mapping, _)| mapping.range.contains(&address))?;
        Some(Frame { binary: binary.clone(), file_offset: address - mapping.range.start + mapping.file_offset })
    }
}
