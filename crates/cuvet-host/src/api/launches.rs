//! Launching kernels.

use std::collections::BTreeMap;
use std::sync::Arc;

use cuvet_device::{EventKind, FunctionSettings, Launch, StreamPosition};
use cuvet_ir::Dim3;

use super::prelude::*;
use crate::abi::{AttributeValue, LaunchAttribute, LaunchConfiguration, attribute};
use crate::device::{Intent, KernelCall, LaunchIntent, Operation, Touch};

calls! {
    Context {
        cudaLaunchKernel | __cudaLaunchKernel => launch,
        cudaLaunchCooperativeKernel => launch_cooperatively,
        cudaLaunchKernelExC => launch_with_attributes,
    }
}

/// What a launch is asked to be.
pub(super) struct LaunchRequest {
    pub(super) stub: u64,
    pub(super) grid: Dim3,
    pub(super) block: Dim3,
    pub(super) shared_bytes: u64,
    pub(super) arguments: Pointer<u64>,
    /// The driver's other way to give the arguments, as one buffer.
    pub(super) extra: Pointer<u64>,
    pub(super) attributes: BTreeMap<u32, AttributeValue>,
}

pub(super) fn dim3([x, y, z]: [u32; 3]) -> Dim3 {
    Dim3::new(x, y, z)
}

impl LaunchRequest {
    /// The request in a `cudaLaunchConfig_t`, and its stream.
    pub(super) fn read(
        call: &Call,
        from: Pointer<LaunchConfiguration>,
        stub: u64,
        arguments: Pointer<u64>,
    ) -> Result<(Self, Stream)> {
        let given = call.read(from)?;
        let attributes =
            call.read_list(Pointer::<LaunchAttribute>::new(given.attributes), given.attribute_count.into())?;
        let attributes = attributes.into_iter().map(|attribute| (attribute.id, attribute.value)).collect();
        let (grid, block, shared_bytes) = (dim3(given.grid), dim3(given.block), (given.shared_bytes as u32).into());
        Ok((
            Self { stub, grid, block, shared_bytes, arguments, extra: Pointer::new(0), attributes },
            Stream::new(given.stream, call.export),
        ))
    }

    /// Takes the arguments' values, and refuses what a GPU would.
    pub(super) fn prepare(self, call: &Call) -> Result<Box<KernelCall>> {
        self.prepare_with(call, |_| {})
    }

    /// `note` is shown the arguments even of a launch that is refused.
    fn prepare_with(self, call: &Call, note: impl FnOnce(&[u8])) -> Result<Box<KernelCall>> {
        let function = call.function(self.stub)?;
        let launch = Launch::new(function.module, &function.name, Arc::new(call.process.memory.on(function.device)));
        let mut launch = Box::new(launch.expect("a function is made only for a kernel that its module has"));
        launch.process = call.process.number;
        launch.site = call.site();
        (launch.grid, launch.block) = (self.grid, self.block);
        // The runtime drops the upper half.
        launch.dynamic_shared_bytes = self.shared_bytes as u32;
        let mut kernel = Box::new(KernelCall { stub: self.stub, launch, attributes: self.attributes });
        let read = match (self.arguments.is_null(), self.extra.is_null()) {
            (_, true) => read_arguments(call, self.arguments, &mut kernel.launch),
            (true, false) => read_buffer(call, self.extra, &mut kernel.launch),
            (false, false) => refuse!(INVALID_VALUE, "the arguments are given in two ways"),
        };
        note(&kernel.launch.parameters);
        admit(call, &mut kernel, &function.settings).and(read).map(|()| kernel)
    }
}

/// Applies the call's attributes to its launch, and checks the result.
pub(super) fn admit(call: &Call, kernel: &mut KernelCall, settings: &FunctionSettings) -> Result {
    let given = |id| kernel.attributes.get(&id).copied().unwrap_or_default();
    if given(attribute::DEVICE_UPDATABLE)[0] != 0 {
        return Err(Failure::Unsupported("a kernel node that device code can update".into()));
    }
    super::streams::require_window(call, given(attribute::ACCESS_POLICY_WINDOW))?;
    let [x, y, z, ..] = given(attribute::CLUSTER_DIMENSION);
    let launch = &mut kernel.launch;
    launch.cooperative = given(attribute::COOPERATIVE)[0] != 0;
    launch.may_start_early = given(attribute::PROGRAMMATIC_SERIALIZATION)[0] != 0;
    launch.cluster = Some(Dim3::new(x, y, z)).filter(|&cluster| cluster != Dim3::default());
    launch.cluster = launch.cluster.or_else(|| settings.cluster_of(launch.facts()));
    Ok(call.gpu().admit(launch, settings, call.export.major)?)
}

fn read_arguments(call: &Call, arguments: Pointer<u64>, launch: &mut Launch) -> Result {
    let mut laid_out = std::mem::take(&mut launch.parameters);
    let parameters = &launch.facts().parameters;
    let addresses = call.read_list(arguments, parameters.len() as u64)?;
    let pieces: Vec<_> =
        addresses.into_iter().zip(parameters).map(|(address, at)| (address, at.size as usize)).collect();
    let mut values = vec![0; pieces.iter().map(|piece| piece.1).sum()];
    pieces.iter().for_each(|&(address, length)| call.touch(address, length, Touch::Read));
    call.reach(|link| link.gather(Some(call.channel), &pieces, &mut values))?;
    let mut rest = &values[..];
    for parameter in parameters {
        let value;
        (value, rest) = rest.split_at(parameter.size as usize);
        laid_out[parameter.offset as usize..][..value.len()].copy_from_slice(value);
    }
    launch.parameters = laid_out;
    Ok(())
}

fn read_buffer(call: &Call, extra: Pointer<u64>, launch: &mut Launch) -> Result {
    let (mut buffer, mut size) = (0, 0);
    for at in (extra.0..u64::MAX - 8).step_by(16) {
        let value = || call.read(Pointer::<u64>::new(at + 8));
        match call.read(Pointer::<u64>::new(at))? {
            0 => break,
            1 => buffer = value()?,
            2 => size = call.read(Pointer::<u64>::new(value()?))?,
            key => refuse!(INVALID_VALUE, "there is no launch parameter {key}"),
        }
    }
    let needed = launch.parameters.len() as u64;
    require!(size > 0 || needed == 0, INVALID_VALUE, "the buffer of arguments has no bytes");
    require!(
        size <= needed,
        LAUNCH_OUT_OF_RESOURCES,
        "the buffer has {size} bytes, and the kernel's parameters take only {needed}"
    );
    let given = call.read_list(Pointer::<u8>::new(buffer), size)?;
    launch.parameters[..given.len()].copy_from_slice(&given);
    if size < needed {
        // A GPU takes it, and leaves the rest of the parameters undefined.
        call.report(EventKind::ArgumentsMissing { given: size, needed });
    }
    Ok(())
}

/// Holds a launch against its stream's context, and notes it in the stream's capture.
fn enter_stream(call: &Call, stub: u64, stream: Stream) -> Result {
    let context = call.process.registry.lock().context_of(stub);
    let state = &mut *call.state();
    let stream = call.resolve(state, stream)?;
    if let Some(capture) = state.streams.get(stream)?.capture {
        state.captures.get_mut(capture)?.kernels.insert(stub);
    }
    context.map_or(Ok(()), |context| call.require_context(state, stream, context.handle, "kernel"))?;
    let (current, own) = (call.device(), state.streams.get(stream)?.device());
    require!(current == own, INVALID_RESOURCE_HANDLE, "its stream belongs to GPU {own}, and GPU {current} is current");
    Ok(())
}

pub(super) fn start(call: &Call, request: LaunchRequest, stream: Stream) -> Result {
    let stub = request.stub;
    let event = |id| request.attributes.get(&id).map(|value| u64::from(value[0]) | u64::from(value[1]) << 32);
    // These may fire any time up to the kernel's end.
    let events = [attribute::PROGRAMMATIC_EVENT, attribute::COMPLETION_EVENT].map(event);
    let note = |parameters: &[u8]| {
        let intent = LaunchIntent::new(stub, call.configured_at().is_none(), parameters, &call.process.memory);
        call.intent.set(Intent::Launch(intent));
    };
    note(&[]);
    if call.export.is_driver {
        // A library's kernel runs wherever its stream is. A bad stream is refused below.
        call.device_of(stream).into_iter().for_each(|device| call.act_on(device));
    }
    let kernel = request.prepare_with(call, note)?;
    enter_stream(call, stub, stream)?;
    let at = call.submit(stream, Operation::Kernel(kernel))?;
    let recorded = events.into_iter().flatten().try_for_each(|event| super::events::record(call, event, stream, 0));
    // The kernel runs all the same.
    recorded.inspect_err(|_| call.intent.set(Intent::Other))?;
    at.map_or(Ok(()), |at| wait_if_blocking(call, at))
}

/// As `CUDA_LAUNCH_BLOCKING` asks.
pub(super) fn wait_if_blocking(call: &Call, at: StreamPosition) -> Result {
    if call.process.environment(call.channel).blocks_launches { call.wait_for(vec![at]) } else { Ok(()) }
}

fn launch(
    call: &Call,
    stub: u64,
    grid: Dim3,
    block: Dim3,
    arguments: Pointer<u64>,
    shared_bytes: u64,
    stream: Stream,
) -> Result {
    start(
        call,
        LaunchRequest {
            stub,
            grid,
            block,
            shared_bytes,
            arguments,
            extra: Pointer::new(0),
            attributes: BTreeMap::new(),
        },
        stream,
    )
}

pub(super) fn cooperative() -> BTreeMap<u32, AttributeValue> {
    BTreeMap::from([(attribute::COOPERATIVE, std::array::from_fn(|index| u32::from(index == 0)))])
}

fn launch_cooperatively(
    call: &Call,
    stub: u64,
    grid: Dim3,
    block: Dim3,
    arguments: Pointer<u64>,
    shared_bytes: u64,
    stream: Stream,
) -> Result {
    let attributes = cooperative();
    start(
        call,
        LaunchRequest { stub, grid, block, shared_bytes, arguments, extra: Pointer::new(0), attributes },
        stream,
    )
}

fn launch_with_attributes(
    call: &Call,
    configuration: Pointer<LaunchConfiguration>,
    stub: u64,
    arguments: Pointer<u64>,
) -> Result {
    let (request, stream) = LaunchRequest::read(call, configuration, stub, arguments)?;
    start(call, request, stream)
}
