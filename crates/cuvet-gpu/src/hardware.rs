//! The real GPU, as seen from cuvet's own process.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};

use parking_lot::Mutex;

use crate::launch::GpuLaunch;
use crate::protocol::{Greeting, Identity, Reply, receive, receive_bytes, send, send_bytes};

#[derive(Debug, thiserror::Error)]
#[error("no GPU can be used: {0}; only --gpu needs one")]
pub struct NoGpu(String);

/// It runs one launch at a time.
pub struct Hardware {
    identity: Identity,
    /// The command that starts a worker, and the worker if one is running.
    link: Mutex<(Command, Option<Worker>)>,
}

/// What a launch did on the GPU.
#[derive(PartialEq, Eq)]
pub enum Observed {
    /// The contents are those of the launch's regions.
    Finished { contents: Vec<Vec<u8>>, printed: Vec<u8> },
    /// A clause such as "fails with CUDA_ERROR_ILLEGAL_ADDRESS".
    Failed(String),
}

struct Worker {
    child: Child,
    socket: UnixStream,
    stdout: File,
}

impl Worker {
    fn start(command: &mut Command) -> Result<(Self, Identity), String> {
        let mut spawn = || {
            let ((socket, theirs), stdout) = (UnixStream::pair()?, tempfile::tempfile()?);
            let child = command.stdin(OwnedFd::from(theirs)).stdout(stdout.try_clone()?).spawn();
            // The command would keep their end open, and hide the worker's death.
            command.stdin(Stdio::null());
            let worker = Worker { child: child?, socket, stdout };
            io::Result::Ok((receive::<Greeting>(&worker.socket)?, worker))
        };
        let (greeting, worker) = spawn().map_err(|error| format!("the driver's process did not start ({error})"))?;
        Ok((worker, greeting?))
    }

    fn run(&mut self, gpu_launch: &GpuLaunch) -> io::Result<Result<Observed, String>> {
        send(&self.socket, &gpu_launch.request)?;
        [&gpu_launch.cubin]
            .into_iter()
            .chain(&gpu_launch.contents)
            .try_for_each(|bytes| send_bytes(&self.socket, bytes))?;
        match receive(&self.socket)? {
            Reply::Finished => {}
            Reply::Failed(how) => return Ok(Ok(Observed::Failed(how))),
            Reply::Refused(why) => return Ok(Err(why)),
        }
        let contents = gpu_launch.contents.iter().map(|_| receive_bytes(&self.socket)).collect::<io::Result<_>>()?;
        let mut printed = Vec::new();
        // The worker shares the file's position.
        self.stdout.rewind()?;
        self.stdout.read_to_end(&mut printed)?;
        self.stdout.set_len(0)?;
        self.stdout.rewind()?;
        Ok(Ok(Observed::Finished { contents, printed }))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Hardware {
    /// `worker` must start a process that calls [`serve_gpu`](crate::serve_gpu).
    pub fn open(mut worker: Command) -> Result<Self, NoGpu> {
        let (running, identity) = Worker::start(&mut worker).map_err(NoGpu)?;
        Ok(Self { identity, link: Mutex::new((worker, Some(running))) })
    }

    /// Such as "NVIDIA H100 80GB HBM3".
    pub fn name(&self) -> &str {
        &self.identity.name
    }

    /// 90 for `sm_90`.
    pub fn sm(&self) -> u32 {
        self.identity.sm
    }

    /// An error says why the kernel never ran.
    pub fn run(&self, gpu_launch: &GpuLaunch) -> Result<Observed, String> {
        let (command, running) = &mut *self.link.lock();
        let mut attempt = || {
            let mut worker = running.take().map_or_else(|| Worker::start(command).map(|started| started.0), Ok)?;
            let observed = worker.run(gpu_launch).map_err(|error| format!("the driver's process ended ({error})"))?;
            // Nothing else gives back what a kernel took from the heap.
            if matches!(observed, Ok(Observed::Finished { .. })) && gpu_launch.request.heap_bytes.is_none() {
                *running = Some(worker);
            }
            observed
        };
        // A fresh process has a fresh address space, and has made no texture.
        attempt().or_else(|_| attempt())
    }
}
