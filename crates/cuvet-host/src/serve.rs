//! Runs a command, and serves each CUDA process under it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use cuvet_debuginfo::{CallSite, LineLender};
use cuvet_device::{Assembler, Event, EventKind, Gpu};
use cuvet_toolchain::LinkInput;
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, AddressFamily, RecvFlags, Shutdown, SocketAddrUnix, SocketFlags, SocketType};

use crate::device::{Process, STACK_BYTES, Session};
use crate::exports::{MAJORS, NVML, math_libraries};
use crate::link::Link;
use crate::protocol::SOCKET_VARIABLE;
use crate::{Backend, Libraries, api};

const NVTX_TOOL: &str = "NVTX_INJECTION64_PATH";

/// Links inputs into a cubin for the modelled GPU, giving ptxas these flags, or says why it cannot.
pub type Linker = dyn Fn(&[LinkInput], &[String]) -> Result<Vec<u8>, String> + Send + Sync;

#[derive(Clone)]
pub struct Options {
    pub gpu: &'static Gpu,
    /// How many such GPUs the machine has. If that is not given there is one, which answers to any index.
    pub devices: Option<usize>,
    /// How many threads a call to a math library may use.
    pub threads: usize,
    pub libraries: Libraries,
    /// For binaries that have only PTX for this GPU.
    pub assemble: Arc<Assembler>,
    /// For code that the program links as it runs, or that has to be linked when it is loaded.
    pub link: Option<Arc<Linker>>,
    /// The version that the runtime of that major reports, such as 12060. The defaults are 12090 and 13000.
    pub runtime_version: Option<u32>,
    /// How long the work of a process that is gone may go without finishing an operation before it is cancelled.
    pub timeout: Duration,
    /// Move the guest's bytes through its mailbox, as happens anyway where `process_vm_readv` is forbidden.
    pub copy_through_mailbox: bool,
    /// Tell the backend what the host does to memory that work which it has not waited for may use.
    pub watch_host: bool,
    /// How many of a graph's parallel branches get a stream, and so a thread, of their own.
    pub graph_branches: u64,
    /// The command is killed once this is set.
    pub out_of_time: Option<Arc<AtomicBool>>,
    pub line_lender: Option<Arc<dyn LineLender>>,
    /// Let cuvet's own toolkit appear where NVIDIA's is usually installed.
    pub moves_toolkit: bool,
    /// How long the processes that the command leaves behind get to end. Without it they are not looked for.
    pub grace: Option<Duration>,
}

impl Options {
    pub fn new(gpu: &'static Gpu, libraries: Libraries, assemble: Arc<Assembler>) -> Self {
        let timeout = Duration::from_secs(20);
        Self {
            gpu,
            devices: None,
            threads: 1,
            libraries,
            assemble,
            link: None,
            runtime_version: None,
            timeout,
            copy_through_mailbox: false,
            watch_host: false,
            graph_branches: u64::MAX,
            out_of_time: None,
            line_lender: None,
            moves_toolkit: false,
            grace: None,
        }
    }

    pub(crate) fn is_out_of_time(&self) -> bool {
        self.out_of_time.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed))
    }
}

/// How the command ended.
#[derive(Debug, Clone, Copy)]
pub struct Ending {
    pub status: ExitStatus,
    /// The processes that used the guest libraries.
    pub processes: u32,
    /// Those of them that exited with status 0.
    pub succeeded: u32,
    /// Those that were still running when the command ended, and are killed. With a grace, others count too.
    pub killed: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot run {}: {}", program.display(), why_not_started(program.as_ref(), error))]
    Start { program: OsString, error: io::Error },
    #[error("cannot set up the link to the program: {0}")]
    Link(#[from] io::Error),
}

/// The system gives one error for a missing command, a missing file and a missing interpreter.
fn why_not_started(program: &std::path::Path, error: &io::Error) -> String {
    let is_bare = program.parent().is_some_and(|folder| folder.as_os_str().is_empty());
    let folders = std::env::var_os("PATH").filter(|_| is_bare).unwrap_or_default();
    match error.kind() {
        io::ErrorKind::NotFound if std::env::split_paths(&folders).any(|folder| folder.join(program).is_file()) => {
            "its interpreter is missing; install that, or correct the script's `#!` line".into()
        }
        io::ErrorKind::NotFound if is_bare => format!(
            "there is no such command on PATH; correct the name, or write ./{} for a file in this folder",
            program.display()
        ),
        io::ErrorKind::NotFound => "there is no such file; build it first, or correct the path".into(),
        _ => error.to_string(),
    }
}

/// Runs `command` to its end, and returns once every launch that it queued has been handed to `backend`.
pub fn serve(mut command: Command, options: Options, backend: Arc<dyn Backend>) -> Result<Ending, ServeError> {
    let (listener, name) = listen()?;
    let libraries = File::open(options.libraries.directory())?;
    prepare(&mut command, &name, loadable_path(&options.libraries, &libraries), options.moves_toolkit);
    command.env(crate::origins::FOLDER_VARIABLE, options.libraries.origins());
    let grace = options.grace;
    let session = Arc::new(Session::new(options, backend));
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => return Err(ServeError::Start { program: command.get_program().into(), error }),
    };
    let command_ended = AtomicBool::new(false);
    thread::scope(|scope| {
        let acceptor = scope.spawn(|| accept_all(&listener, &session, &command_ended));
        let status = wait_in_time(&mut child, &session.options);
        let left = grace.map_or(0, |grace| wait_for_the_rest(&name, grace));
        command_ended.store(true, Ordering::SeqCst);
        net::shutdown(&listener, Shutdown::Both).map_err(io::Error::from)?;
        let (processes, killed) = acceptor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let status = status?;
        session.report_withheld(status.success());
        let succeeded = session.exited.lock().iter().filter(|(_, status)| *status == 0).count() as u32;
        Ok(Ending { status, processes, succeeded, killed: killed.max(left) })
    })
}

fn wait_in_time(child: &mut std::process::Child, options: &Options) -> io::Result<ExitStatus> {
    while options.out_of_time.is_some() && matches!(child.try_wait(), Ok(None)) {
        if options.is_out_of_time() {
            child.kill()?;
            break;
        }
        thread::sleep(Duration::from_millis(10));
    }
    child.wait()
}

/// Gives how many of the command's processes outlast `grace`.
fn wait_for_the_rest(socket: &str, grace: Duration) -> u32 {
    let (start, variable) = (Instant::now(), OsStr::from_bytes(SOCKET_VARIABLE.to_bytes()));
    loop {
        match cuvet_toolchain::descendants::count_with_setting(variable, socket.as_ref()) {
            1.. if start.elapsed() < grace => thread::sleep(Duration::from_millis(20)),
            left => return left as u32,
        }
    }
}

/// An abstract socket leaves no file behind, however cuvet ends.
fn listen() -> io::Result<(OwnedFd, String)> {
    let mut random = [0; 16];
    rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())?;
    let name = format!("cuvet-{:032x}", u128::from_le_bytes(random));
    let listener = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    net::bind(&listener, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    net::listen(&listener, 1024)?;
    Ok((listener, name))
}

/// The loader splits its lists at these characters and has no escape for them.
fn loadable_path(libraries: &Libraries, opened: &File) -> PathBuf {
    if libraries.directory().as_os_str().as_bytes().iter().any(|byte| b" :;$".contains(byte)) {
        format!("/proc/{}/fd/{}", std::process::id(), opened.as_raw_fd()).into()
    } else {
        libraries.directory().into()
    }
}

fn prepare(command: &mut Command, socket: &str, libraries: PathBuf, moves_toolkit: bool) {
    command.env(OsStr::from_bytes(SOCKET_VARIABLE.to_bytes()), socket);
    prepend(command, "LD_PRELOAD", libraries.join("libcuvet_watcher.so").into());
    if moves_toolkit {
        prepend(command, "LD_PRELOAD", libraries.join("libcuvet_paths.so").into());
    }
    // It stands in for some of the C library's functions, which a mere dependency could not.
    prepend(command, "LD_PRELOAD", libraries.join("libcuvet_guest.so").into());
    // A profiler that the user has asked for keeps its place.
    if std::env::var_os(NVTX_TOOL).is_none() {
        command.env(NVTX_TOOL, libraries.join("libcuvet_guest.so"));
    }
    // A run path to a real toolkit beats the library path, and only a preload beats that.
    for library in math_libraries().filter(|library| library.soname != NVML) {
        prepend(command, "LD_PRELOAD", libraries.join(library.soname).into());
    }
    for major in MAJORS {
        prepend(command, "LD_PRELOAD", libraries.join(format!("libcudart.so.{major}")).into());
    }
    // A machine with a driver keeps its own NVML, which `nvidia-smi` needs.
    if !Path::new("/proc/driver/nvidia").exists() {
        prepend(command, "LD_LIBRARY_PATH", libraries.join("nvml").into());
    }
    prepend(command, "LD_LIBRARY_PATH", libraries.into());
    // AddressSanitizer would refuse to start behind the preloads, and would claim the device's addresses.
    prepend(command, "ASAN_OPTIONS", "verify_asan_link_order=0:protect_shadow_gap=0".into());
    #[allow(unsafe_code, reason = "the guest boundary")]
    // SAFETY: the closure makes system calls and nothing else.
    unsafe {
        command.pre_exec(|| {
            // Where this is forbidden, only the addresses of the program's own memory vary between runs.
            libc::personality((libc::personality(0xffff_ffff) | libc::ADDR_NO_RANDOMIZE) as _);
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
    }
}

fn prepend(command: &mut Command, variable: &str, mut value: OsString) {
    let given = command.get_envs().find(|(name, _)| *name == variable).map(|(_, value)| value.map(OsString::from));
    if let Some(rest) = given.unwrap_or_else(|| std::env::var_os(variable)).filter(|rest| !rest.is_empty()) {
        value.push(":");
        value.push(rest);
    }
    command.env(variable, value);
}

/// Serves processes until the command ends. Gives how many there were, and how many had to be killed.
fn accept_all(listener: &OwnedFd, session: &Arc<Session>, command_ended: &AtomicBool) -> (u32, u32) {
    thread::scope(|scope| {
        let mut sockets = Vec::new();
        while !command_ended.load(Ordering::SeqCst) {
            let socket = match net::accept_with(listener, SocketFlags::CLOEXEC) {
                Ok(socket) => Arc::new(socket),
                Err(Errno::INVAL) => break,
                Err(_) => {
                    // Descriptors come free as other processes end.
                    thread::sleep(Duration::from_millis(10));
                    continue;
                }
            };
            let peer = net::sockopt::socket_peercred(&socket).ok();
            let Some(peer) = peer.filter(|peer| peer.uid == rustix::process::geteuid()) else { continue };
            sockets.push(Arc::downgrade(&socket));
            let number = sockets.len() as u32;
            scope.spawn(move || {
                if let Err(error) = serve_process(session, number, &socket, peer.pid.as_raw_pid()) {
                    let kind = EventKind::Internal { message: format!("cannot serve a process: {error}") };
                    session.backend.event(Event { process: number, launches: 0, site: CallSite::default(), kind });
                }
            });
        }
        let mut killed = 0;
        for (socket, number) in sockets.iter().zip(1..).filter_map(|(socket, number)| Some((socket.upgrade()?, number)))
        {
            // A child that has only just been forked still holds the socket of a parent that has exited.
            let is_open = net::recv(&socket, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT) != Ok((0, 0));
            killed += u32::from(is_open && session.exited.lock().iter().all(|exited| exited.0 != number));
            // The guest has asked the kernel to kill it when this happens.
            let _ = net::shutdown(&socket, Shutdown::Both);
        }
        (sockets.len() as u32, killed)
    })
}

fn receive(socket: &OwnedFd) -> Option<u64> {
    let mut bytes = [0; 8];
    let (length, _) = retry_on_intr(|| net::recv(socket, &mut bytes, RecvFlags::empty())).ok()?;
    (length == bytes.len()).then(|| u64::from_le_bytes(bytes))
}

fn serve_process(session: &Arc<Session>, number: u32, socket: &OwnedFd, pid: i32) -> io::Result<()> {
    let Some(fork_ticket) = receive(socket) else { return Ok(()) };
    let link = match Link::new(socket, pid, !session.options.copy_through_mailbox) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
        link => link?,
    };
    let process = Process::new(session.clone(), number, link.clone(), fork_ticket);
    let result = thread::scope(|scope| {
        let mut channels = std::iter::from_fn(|| link.open(receive(socket)?)).zip(1..);
        let result = channels.try_for_each(|(channel, thread)| {
            let process = &process;
            let builder = thread::Builder::new().stack_size(STACK_BYTES);
            builder.spawn_scoped(scope, move || api::serve_thread(process, channel, thread)).map(drop)
        });
        let _ = net::shutdown(socket, Shutdown::Both);
        link.close();
        process.drain();
        result
    });
    // A call that was under way when the guest died may have queued more.
    process.drain();
    process.end();
    result
}
