//! The process that holds the real driver. A kernel that fails or hangs costs only this process, and what a kernel
//! prints goes to this process's standard output.
#![allow(unsafe_code, reason = "the real driver")]

mod driver;
mod objects;
mod space;

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use self::driver::{Driver, Result, call};
use self::objects::Objects;
use self::space::Space;
use crate::protocol::{Greeting, Identity, Reply, Request, receive, receive_bytes, send, send_bytes};

/// The reference device has finished the launch already, and a GPU is far faster.
const TIMEOUT: Duration = Duration::from_secs(20);
const NOT_READY: u32 = 600;

/// `CUlimit`
const STACK_SIZE: u32 = 0;
const HEAP_SIZE: u32 = 2;
/// `CUfunction_attribute`
const MAX_DYNAMIC_SHARED: u32 = 8;
const NON_PORTABLE_CLUSTERS: u32 = 14;
/// `CUlaunchAttributeID`
const COOPERATIVE: u32 = 2;
const CLUSTER_DIMENSION: u32 = 4;
/// `CUdevice_attribute`
const COMPUTE_CAPABILITY: [u32; 2] = [75, 76];

#[repr(C, align(8))]
struct LaunchAttribute {
    id: u64,
    value: [u32; 16],
}

#[repr(C)]
struct LaunchConfiguration {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: u64,
    attributes: *const LaunchAttribute,
    attribute_count: u32,
}

struct Gpu {
    driver: Driver,
    space: Space,
    /// The last cubin, and its module.
    loaded: Option<(Vec<u8>, u64)>,
}

/// Answers the requests that come over the socket at standard input, until it closes or a launch goes wrong.
pub fn serve_gpu() -> io::Result<()> {
    let socket = &UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let opened = Gpu::open();
    let greeting: Greeting = opened.as_ref().map(|(_, identity)| identity.clone()).map_err(String::clone);
    send(socket, &greeting)?;
    let Ok((mut gpu, _)) = opened else { return Ok(()) };
    while let Ok(request) = receive::<Request>(socket) {
        let cubin = receive_bytes(socket)?;
        let mut contents = request.regions.iter().map(|_| receive_bytes(socket)).collect::<io::Result<Vec<_>>>()?;
        let reply = gpu.run(&request, cubin, &mut contents).unwrap_or_else(Reply::Refused);
        send(socket, &reply)?;
        if !matches!(reply, Reply::Finished) {
            break;
        }
        contents.iter().try_for_each(|bytes| send_bytes(socket, bytes))?;
    }
    // SAFETY: it only ends the process. The driver's exit handlers would wait for a kernel that hangs.
    unsafe { libc::_exit(0) }
}

impl Gpu {
    /// The first device, which `CUDA_VISIBLE_DEVICES` picks.
    fn open() -> Result<(Self, Identity)> {
        let driver = Driver::load()?;
        let (mut name, mut capability, mut context) = ([0u8; 256], [0u32; 2], 0u64);
        // SAFETY: the pointers are to locals of the documented sizes.
        unsafe {
            call!(driver, cuInit(0))?;
            call!(driver, cuDeviceGetName(name.as_mut_ptr(), name.len(), 0))?;
            for (value, attribute) in capability.iter_mut().zip(COMPUTE_CAPABILITY) {
                call!(driver, cuDeviceGetAttribute(&raw mut *value, attribute, 0))?;
            }
            call!(driver, cuDevicePrimaryCtxRetain(&raw mut context, 0))?;
            call!(driver, cuCtxSetCurrent(context))?;
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into();
        let identity = Identity { name, sm: 10 * capability[0] + capability[1] };
        Ok((Self { driver, space: Space::default(), loaded: None }, identity))
    }

    /// Leaves in `contents` what the launch makes of them.
    fn run(&mut self, request: &Request, cubin: Vec<u8>, contents: &mut [Vec<u8>]) -> Result<Reply> {
        self.space.cover(&self.driver, &request.regions)?;
        self.set_limits(request)?;
        let function = self.function(cubin, &request.kernel)?;
        let (driver, mut objects) = (&self.driver, Objects::default());
        for (region, bytes) in request.regions.iter().zip(&*contents) {
            // SAFETY: the length is the buffer's.
            unsafe { call!(driver, cuMemcpyHtoD_v2(region.start, bytes.as_ptr(), bytes.len())) }?;
        }
        request.textures.iter().try_for_each(|object| objects.create(driver, object))?;
        self.launch(function, request)?;
        if let Some(failure) = self.wait()? {
            return Ok(Reply::Failed(failure));
        }
        objects.finish(driver)?;
        for (region, bytes) in request.regions.iter().zip(contents) {
            // SAFETY: as above.
            unsafe { call!(driver, cuMemcpyDtoH_v2(bytes.as_mut_ptr(), region.start, bytes.len())) }?;
        }
        Ok(Reply::Finished)
    }

    fn set_limits(&self, request: &Request) -> Result {
        let limits = [(STACK_SIZE, Some(request.stack_bytes.into())), (HEAP_SIZE, request.heap_bytes)];
        for (limit, wanted) in limits.into_iter().filter_map(|(limit, wanted)| Some((limit, wanted?))) {
            let mut present = 0u64;
            // SAFETY: the pointer is to a `size_t`.
            unsafe {
                call!(self.driver, cuCtxGetLimit(&raw mut present, limit))?;
                if present < wanted || limit == HEAP_SIZE && present != wanted {
                    call!(self.driver, cuCtxSetLimit(limit, wanted))?;
                }
            }
        }
        Ok(())
    }

    fn function(&mut self, cubin: Vec<u8>, kernel: &str) -> Result<u64> {
        let (driver, name) = (&self.driver, CString::new(kernel).map_err(|error| error.to_string())?);
        let (mut module, mut function) = (0u64, 0u64);
        // SAFETY: the cubin has been parsed, and it outlives its module.
        unsafe {
            if let Some((_, other)) = self.loaded.as_ref().filter(|(loaded, _)| *loaded != cubin) {
                call!(driver, cuModuleUnload(*other))?;
                self.loaded = None;
            }
            if self.loaded.is_none() {
                call!(driver, cuModuleLoadData(&raw mut module, cubin.as_ptr()))?;
            }
            let (_, module) = self.loaded.get_or_insert((cubin, module));
            call!(driver, cuModuleGetFunction(&raw mut function, *module, name.as_ptr()))?;
        }
        Ok(function)
    }

    fn launch(&self, function: u64, request: &Request) -> Result {
        let attribute = |id: u32, words: [u32; 3]| LaunchAttribute {
            id: id.into(),
            value: std::array::from_fn(|index| words.get(index).copied().unwrap_or(0)),
        };
        let cooperative = request.cooperative.then(|| attribute(COOPERATIVE, [1, 0, 0]));
        let cluster = request.cluster.map(|cluster| attribute(CLUSTER_DIMENSION, cluster));
        let attributes: Vec<_> = cooperative.into_iter().chain(cluster).collect();
        let configuration = LaunchConfiguration {
            grid: request.grid,
            block: request.block,
            shared_bytes: request.dynamic_shared_bytes,
            stream: 0,
            attributes: attributes.as_ptr(),
            attribute_count: attributes.len() as u32,
        };
        let parameters: Vec<*const u8> = request.parameters.iter().map(|bytes| bytes.as_ptr()).collect();
        let driver = &self.driver;
        // SAFETY: each parameter has the size that the cubin gives it, and the rest has the documented layouts.
        unsafe {
            call!(driver, cuFuncSetAttribute(function, MAX_DYNAMIC_SHARED, request.dynamic_shared_bytes))?;
            if request.cluster.is_some() {
                call!(driver, cuFuncSetAttribute(function, NON_PORTABLE_CLUSTERS, 1))?;
            }
            call!(driver, cuLaunchKernelEx(&raw const configuration, function, parameters.as_ptr(), 0))
        }
    }

    /// How the kernel failed, if it did.
    fn wait(&self) -> Result<Option<String>> {
        let start = Instant::now();
        // SAFETY: none of these takes a pointer but `fflush`, to which null means every stream.
        let status = unsafe {
            while self.driver.status("cuStreamQuery", &[0])? == NOT_READY {
                if start.elapsed() > TIMEOUT {
                    return Ok(Some(format!("is still running after {} seconds", TIMEOUT.as_secs())));
                }
                std::thread::sleep(start.elapsed() / 8);
            }
            let status = self.driver.status("cuCtxSynchronize", &[])?;
            libc::fflush(std::ptr::null_mut());
            status
        };
        Ok((status != 0).then(|| format!("fails with {}", self.driver.error_name(status))))
    }
}
