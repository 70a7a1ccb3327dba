//! Where in the program a call was made. Line tables are read only when someone asks.

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::script::is_in_python_package;
use crate::{is_in_toolchain, portable_name};

/// The stack of a call. It outlives the process, but the program's files must still be there when it is resolved.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct CallSite {
    /// Innermost first.
    frames: Arc<[Frame]>,
    /// For a call in device code. `frames` are then those of the host's call that led to it.
    in_kernel: Option<KernelCall>,
    /// The Python line that led to it.
    script: Option<Arc<SourceLine>>,
}

type FindLine = dyn Fn() -> Option<SourceLine> + Send + Sync;

/// Its line may take a build to find, so it is known by a key.
#[derive(Clone)]
struct KernelCall {
    key: u64,
    line: Arc<FindLine>,
}

impl PartialEq for KernelCall {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for KernelCall {}

impl std::hash::Hash for KernelCall {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}

impl fmt::Debug for KernelCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KernelCall({:#x})", self.key)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SourceLine {
    pub file: PathBuf,
    pub line: u32,
    pub column: Option<u32>,
    /// The symbol of the function that it is in.
    pub function: Option<String>,
}

/// A return address.
#[derive(Debug, Clone)]
pub struct Frame {
    pub binary: Arc<Binary>,
    pub file_offset: u64,
}

impl PartialEq for Frame {
    fn eq(&self, other: &Self) -> bool {
        self.file_offset == other.file_offset && Arc::ptr_eq(&self.binary, &other.binary)
    }
}

impl Eq for Frame {}

impl std::hash::Hash for Frame {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.file_offset.hash(state);
    }
}

/// An executable or library of the program.
pub struct Binary {
    path: PathBuf,
    tables: OnceLock<Option<Tables>>,
    lender: Option<Arc<dyn LineLender>>,
    /// By address.
    functions: OnceLock<Vec<Function>>,
    /// What the lender has offered.
    copies: Mutex<FxHashMap<PathBuf, Arc<Binary>>>,
}

/// Makes copies of code that has no line tables, with the same instructions and with lines.
pub trait LineLender: Send + Sync {
    /// Offers files that may hold this function of `binary`, until one is accepted.
    fn find_copy(&self, binary: &Path, function: &str, size: u64, accepts: &mut dyn FnMut(&Path) -> bool);
}

struct Function {
    address: u64,
    size: u64,
    name: String,
}

struct Tables {
    /// The file offset, size and address of each segment.
    segments: Vec<(u64, u64, u64)>,
    lines: Mutex<addr2line::Loader>,
}

impl CallSite {
    pub fn new(frames: impl IntoIterator<Item = Frame>) -> Self {
        Self { frames: frames.into_iter().collect(), in_kernel: None, script: None }
    }

    pub fn in_script(self, line: Option<SourceLine>) -> Self {
        Self { script: line.map(Arc::new), ..self }
    }

    pub fn script_line(&self) -> Option<&SourceLine> {
        self.script.as_deref()
    }

    /// Whether a Python interpreter has made the call, or one of its packages.
    pub fn is_in_python(&self) -> bool {
        self.script.is_some() || self.frames.iter().any(|frame| frame.binary.is_python())
    }

    /// A call in the kernel that this one launched. `key` tells it from the other calls in device code.
    pub fn in_kernel(&self, key: u64, line: impl Fn() -> Option<SourceLine> + Send + Sync + 'static) -> Self {
        Self { in_kernel: Some(KernelCall { key, line: Arc::new(line) }), ..self.clone() }
    }

    /// Each line that led to the call and is not in a toolkit header or the compiler's launch stub, innermost first.
    /// There are none if the program has no line tables.
    pub fn source_lines(&self) -> impl Iterator<Item = SourceLine> {
        // An interpreter's own lines say nothing about the script.
        let frames = self.frames.iter().take_while(|frame| !frame.binary.is_python());
        let in_kernel = self.in_kernel.iter().filter_map(|call| (call.line)());
        let is_users = |line: &SourceLine| !is_in_toolchain(&line.file) && !is_in_python_package(&line.file);
        in_kernel.chain(frames.flat_map(Frame::lines)).filter(is_users).chain(self.script_line().cloned())
    }

    /// Whether the lines end in a function of no namespace. One that is in a namespace may be a library's, whose
    /// callers then matter. No lines are borrowed for this.
    pub fn is_surely_users(&self) -> bool {
        let is_plain = |symbol: &str| crate::names::scopes(symbol).is_empty();
        let is_users = |frame: &Frame| {
            let Some(address) = frame.address() else { return false };
            let (lines, binary) = (frame.binary.lines_at(address), &frame.binary);
            // The toolkit's headers wrap the runtime's calls in templates.
            let is_wrapper = |symbol: &str| crate::unqualified_name(symbol).trim_start_matches('_').starts_with("cuda");
            let by_symbol =
                || binary.function_at(address).is_none_or(|own| is_plain(&own.name) && !is_wrapper(&own.name));
            let mut users = lines.iter().filter(|line| !is_in_toolchain(&line.file));
            if lines.is_empty() { by_symbol() } else { users.any(|line| line.function.as_deref().is_none_or(is_plain)) }
        };
        self.frames.iter().any(is_users)
    }

    /// The executable or library that made the call.
    pub fn binary(&self) -> Option<&Path> {
        self.frames.first().map(|frame| frame.binary.path.as_path())
    }
}

impl Frame {
    /// That of the call, in its binary.
    fn address(&self) -> Option<u64> {
        // The return address may belong to the next line.
        let (offset, mut segments) = (self.file_offset.saturating_sub(1), self.binary.tables()?.segments.iter());
        let (start, _, address) = segments.find(|(start, size, _)| offset.wrapping_sub(*start) < *size)?;
        Some(address.wrapping_add(offset - start))
    }

    /// The line of the call, then those at which it was inlined.
    fn lines(&self) -> Vec<SourceLine> {
        let Some(address) = self.address() else { return Vec::new() };
        let own = self.binary.lines_at(address);
        if own.is_empty() { self.binary.borrow_lines(address).unwrap_or_default() } else { own }
    }
}

impl Binary {
    pub fn new(path: PathBuf, lender: Option<Arc<dyn LineLender>>) -> Self {
        Self { path, lender, tables: OnceLock::new(), functions: OnceLock::new(), copies: Mutex::default() }
    }

    fn tables(&self) -> Option<&Tables> {
        self.tables.get_or_init(|| Tables::read(&self.path)).as_ref()
    }

    fn functions(&self) -> &[Function] {
        self.functions.get_or_init(|| Function::read_all(&self.path).unwrap_or_default())
    }

    fn function_at(&self, address: u64) -> Option<&Function> {
        let all = self.functions();
        let last = all[..all.partition_point(|function| function.address <= address)].last();
        last.filter(|function| address - function.address < function.size)
    }

    fn borrow_lines(&self, address: u64) -> Option<Vec<SourceLine>> {
        let (lender, own, mut lines) = (self.lender.as_ref()?, self.function_at(address)?, None);
        lender.find_copy(&self.path, &own.name, own.size, &mut |path| {
            let read = || Arc::new(Self::new(path.into(), None));
            let copy = self.copies.lock().entry(path.into()).or_insert_with(read).clone();
            let is_same = |other: &&Function| {
                other.size == own.size
                    && (other.name == own.name || portable_name(&other.name) == portable_name(&own.name))
            };
            let found = copy.functions().iter().find(is_same);
            lines = found.map(|other| copy.lines_at(other.address + (address - own.address)));
            lines.is_some()
        });
        lines
    }

    fn lines_at(&self, address: u64) -> Vec<SourceLine> {
        let mut lines = Vec::new();
        let Some(loader) = self.tables().map(|tables| tables.lines.lock()) else { return lines };
        let Ok(mut frames) = loader.find_frames(address) else { return lines };
        while let Ok(Some(frame)) = frames.next() {
            if let Some(addr2line::Location { file: Some(file), line: Some(line), column }) = frame.location {
                let function = frame.function.and_then(|function| Some(function.raw_name().ok()?.into_owned()));
                lines.push(SourceLine {
                    file: file.into(),
                    line,
                    column: column.filter(|&column| column > 0),
                    function,
                });
            }
        }
        lines
    }

    fn is_python(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        name.trim_start_matches("lib")
            .strip_prefix("python")
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('3'))
            || is_in_python_package(&self.path)
    }
}

impl Function {
    fn read_all(path: &Path) -> Option<Vec<Self>> {
        let data = ReadCache::new(File::open(path).ok()?);
        let elf = ElfFile64::<LittleEndian, _>::parse(&data).ok()?;
        let symbols = elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0);
        let mut all: Vec<Self> = symbols
            .filter_map(|symbol| {
                Some(Self { address: symbol.address(), size: symbol.size(), name: symbol.name().ok()?.into() })
            })
            .collect();
        all.sort_by_key(|function| function.address);
        Some(all)
    }
}

impl Tables {
    fn read(path: &Path) -> Option<Self> {
        let data = ReadCache::new(File::open(path).ok()?);
        let elf = ElfFile64::<LittleEndian, _>::parse(&data).ok()?;
        let segments =
            elf.segments().map(|segment| (segment.file_range().0, segment.file_range().1, segment.address()));
        Some(Self { segments: segments.collect(), lines: Mutex::new(addr2line::Loader::new(path).ok()?) })
    }
}

impl fmt::Debug for Binary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}
