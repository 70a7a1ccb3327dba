//! When the process is a compiler, cuvet is told its command line as it ends. Whatever make, scripts and wrappers did
//! to get there, this is what really ran.

use std::env;
use std::ffi::{CStr, OsStr, OsString, c_char, c_int, c_ulong, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::origins::DRY_RUN_VARIABLE;

const RECORDER_VARIABLE: &str = "CUVET_RECORDER";
const TOOLKIT_VARIABLE: &str = "CUVET_TOOLKIT";
const AT_EXECFN: c_ulong = 31;

unsafe extern "C" {
    safe fn getauxval(kind: c_ulong) -> *const c_char;
    safe fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    safe fn _exit(status: c_int) -> !;
}

#[derive(PartialEq)]
enum Role {
    Nvcc,
    /// A C or C++ compiler, which in clang's case may compile CUDA too.
    Driver,
    /// It may answer from a cache, with no compiler run.
    Launcher,
}

impl Role {
    fn of(executable: &Path) -> Option<Self> {
        // Such as `x86_64-linux-gnu-g++-12` and `clang-20`.
        let name = executable.file_name()?.to_str()?.trim_end_matches(|letter: char| !letter.is_alphabetic());
        match name.rsplit('-').next()? {
            "nvcc" if name == "nvcc" => Some(Self::Nvcc),
            "clang" | "gcc" | "g" | "cc" | "c" => Some(Self::Driver),
            "ccache" | "sccache" | "buildcache" | "distcc" | "icecc" => Some(Self::Launcher),
            _ => None,
        }
    }
}

struct Run {
    recorder: OsString,
    /// With the program as it was named, since nvcc finds its toolkit by that.
    words: Vec<OsString>,
    started: u128,
    process: u32,
}

impl Run {
    /// A failure only leaves the code without a record.
    fn tell(&self, command: &[&OsStr]) {
        let mut cuvet = Command::new(&self.recorder);
        cuvet.args(command).arg("--").args(&self.words).env_remove("LD_PRELOAD");
        _ = cuvet.stdin(Stdio::null()).stdout(Stdio::null()).status();
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn(c_int, *const *const c_char) = at_start;

extern "C" fn at_start(count: c_int, arguments: *const *const c_char) {
    let Some(recorder) = env::var_os(RECORDER_VARIABLE) else { return };
    let Some(role) = env::current_exe().ok().as_deref().and_then(Role::of) else { return };
    // SAFETY: the C library passes initialisers the program's arguments, and the kernel its path.
    let words: Vec<OsString> = unsafe {
        let rest = (1..count as usize).map(|index| *arguments.add(index));
        [getauxval(AT_EXECFN)].into_iter().chain(rest).map(|word| OsStr::from_bytes(CStr::from_ptr(word).to_bytes()).into()).collect()
    };
    let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    let run = Run { recorder, words, started, process: std::process::id() };
    if role != Role::Launcher {
        // SAFETY: no other thread has started. What the compiler itself runs is no part of the build.
        unsafe { env::remove_var(RECORDER_VARIABLE) };
    }
    if let Some(file) = env::var_os(DRY_RUN_VARIABLE).filter(|_| role != Role::Launcher)
        && run.words.iter().any(|word| Path::new(word).ends_with(&file))
    {
        run.tell(&["record".as_ref()]);
        _exit(0);
    }
    // Host code may need the toolkit's headers and libraries before any nvcc has run.
    let holds = |word: &OsString, part: &[u8]| word.as_bytes().windows(part.len()).any(|window| window == part);
    if let Some(toolkit) = env::var_os(TOOLKIT_VARIABLE).filter(|toolkit| role == Role::Driver && !toolkit.is_empty())
        && run.words.iter().any(|word| [toolkit.as_bytes(), b"/usr/local/cuda", b"nvrtc"].iter().any(|part| holds(word, part)))
    {
        run.tell(&["fill-toolkit".as_ref(), &toolkit]);
    }
    on_exit(at_exit, Box::into_raw(Box::new(run)).cast());
}

extern "C" fn at_exit(status: c_int, run: *mut c_void) {
    // SAFETY: it is what `at_start` leaked.
    let run = unsafe { &*run.cast::<Run>() };
    let started = OsString::from(format!("--started={}", run.started));
    match status {
        _ if run.process != std::process::id() => {}
        0 => run.tell(&["record".as_ref(), &started]),
        _ => run.tell(&["record".as_ref()]),
    }
}
