//! Instantiating graphs, and changing them afterwards.

use std::sync::Arc;

use super::parameters::{self as kind, Parameters};
use super::update::{cyclic, obstacle, updated};
use super::{Handles, conditional, nodes, objects};
use crate::abi::{Instantiation, UpdateResult};
use crate::api::prelude::*;
use crate::device::{Executable, Operation, Step};

calls! {
    Context {
        cudaGraphInstantiate | cudaGraphInstantiateWithFlags => instantiate,
        cudaGraphInstantiateWithParams => instantiate_with_parameters,
        cudaGraphExecDestroy => destroy,
        cudaGraphExecGetFlags => |call: &Call, executable: u64, to: Pointer<u64>| {
            call.write(to, call.state().graphs.executables.get(executable)?.flags)
        },
        cudaGraphExecUpdate => update,
        cudaGraphNodeGetEnabled => |call: &Call, executable: u64, node: u64, to: Pointer<u32>| {
            call.write(to, switch(call, executable, node, None)?.into())
        },
        cudaGraphNodeSetEnabled => |call: &Call, executable: u64, node: u64, enabled: u32| {
            switch(call, executable, node, Some(enabled != 0)).map(drop)
        },
        cudaGraphExecNodeSetParams => set::<kind::Any>,
        cudaGraphExecKernelNodeSetParams => set::<kind::Kernel>,
        cudaGraphExecMemcpyNodeSetParams => set::<kind::Copy3d>,
        cudaGraphExecMemcpyNodeSetParams1D => set::<kind::Copy1d>,
        cudaGraphExecMemcpyNodeSetParamsToSymbol => set::<kind::ToSymbol>,
        cudaGraphExecMemcpyNodeSetParamsFromSymbol => set::<kind::FromSymbol>,
        cudaGraphExecMemsetNodeSetParams => set::<kind::Memset>,
        cuGraphExecBatchMemOpNodeSetParams => set::<kind::Values>,
        cudaGraphExecHostNodeSetParams => set::<kind::Host>,
        cudaGraphExecChildGraphNodeSetParams => set::<kind::Child>,
        cudaGraphExecEventRecordNodeSetEvent => set::<kind::Record>,
        cudaGraphExecEventWaitNodeSetEvent => set::<kind::Wait>,
    }
}

const UPLOAD: u64 = 2;
const DEVICE_LAUNCH: u64 = 4;

fn instantiate(call: &Call, to: Handles, graph: u64, flags: u64) -> Result {
    call.forbid_in_capture()?;
    require!(flags < 16, INVALID_VALUE, "the flags {flags:#x} are unknown");
    if flags & DEVICE_LAUNCH != 0 {
        return Err(Failure::Unsupported("a graph that device code can launch".into()));
    }
    let graphs = &mut call.state().graphs;
    let (source, has_executable) =
        (graphs.graphs.get(graph)?, graphs.executables.iter().any(|(_, other)| other.graph == graph));
    require!(source.body_in.is_none(), NOT_SUPPORTED, "the graph is the body of a conditional node");
    require!(
        !(source.is_conditional() && has_executable),
        NOT_SUPPORTED,
        "a graph with conditional nodes can have only one executable at a time"
    );
    if let Some((_, why)) = conditional::flaw(call, graphs, graph)? {
        refuse!(INVALID_VALUE, "{why}")
    }
    let taken = source.manages_memory && has_executable;
    require!(!taken, NOT_SUPPORTED, "a graph that allocates or frees memory can have only one executable at a time");
    let plan = Arc::new(graphs.plan(graph)?);
    let objects = objects::hold(graphs, graph)?;
    let executable = Executable { graph, plan, flags: flags & !UPLOAD, queues: Vec::new(), last: None, objects };
    call.write(to, graphs.executables.insert(executable))
}

fn instantiate_with_parameters(call: &Call, to: Handles, graph: u64, parameters: Pointer<Instantiation>) -> Result {
    let given = call.read(parameters)?;
    let outcome = instantiate(call, to, graph, given.flags);
    let flaw = || conditional::flaw(call, &call.state().graphs, graph).ok().flatten();
    let result = if outcome.is_ok() { 0 } else { flaw().map_or(1, |(result, _)| result) };
    call.write(parameters, Instantiation { error_node: 0, result, ..given })?;
    outcome
}

fn destroy(call: &Call, executable: u64) -> Result {
    call.forbid_in_capture()?;
    let graphs = &mut call.state().graphs;
    let executable = graphs.executables.remove(executable)?;
    executable.queues.into_iter().for_each(|queue| call.process.retire_queue(queue));
    objects::let_go(call, graphs, executable.objects, executable.last)
}

fn update(call: &Call, handle: u64, graph: u64, to: Pointer<UpdateResult>) -> Result {
    let graphs = &mut call.state().graphs;
    graphs.graphs.get(graph)?;
    let (old, new) = (&graphs.executables.get(handle)?.plan, graphs.plan(graph));
    let plan = new.map_err(|_| cyclic()).and_then(|new| updated(old, &new));
    call.write(to, plan.as_ref().err().copied().unwrap_or_default())?;
    // Programs try this and instantiate afresh when it fails, so it is no mistake.
    let plan = plan.map_err(|_| Failure::Quiet(cuvet_device::CudaError::GRAPH_EXEC_UPDATE_FAILURE))?;
    let held = objects::hold(graphs, graph)?;
    let executable = graphs.executables.get_mut(handle)?;
    executable.plan = Arc::new(plan);
    let (released, last) = (std::mem::replace(&mut executable.objects, held), executable.last);
    objects::let_go(call, graphs, released, last)
}

fn find(step: &mut Step, node: u64) -> Option<&mut Step> {
    if step.node == node { Some(step) } else { step.inner_steps().find_map(|inner| find(inner, node)) }
}

fn with_step<T>(call: &Call, executable: u64, node: u64, action: impl FnOnce(&mut Step) -> Result<T>) -> Result<T> {
    let mut state = call.state();
    let plan = Arc::make_mut(&mut state.graphs.executables.get_mut(executable)?.plan);
    match plan.steps.iter_mut().find_map(|step| find(step, node)) {
        Some(step) => action(step),
        None => refuse!(INVALID_VALUE, "the executable graph was not made from this node"),
    }
}

fn switch(call: &Call, executable: u64, node: u64, enabled: Option<bool>) -> Result<bool> {
    with_step(call, executable, node, |step| {
        let switchable = matches!(
            step.operation,
            Operation::Kernel(_) | Operation::Copy(..) | Operation::Fill(_) | Operation::Library(_)
        );
        require!(switchable, INVALID_VALUE, "only kernel, memcpy and memset nodes can be disabled");
        step.enabled = enabled.unwrap_or(step.enabled);
        Ok(step.enabled)
    })
}

fn set<P: Parameters>(call: &Call, executable: u64, node: u64, parameters: P) -> Result {
    let old = with_step(call, executable, node, |step| Ok(step.operation.clone()))?;
    nodes::stay_on_device(call, &old);
    let new = nodes::succeed(call, &old, parameters.operation(call)?)?;
    require!(
        obstacle(&old, &new).is_none(),
        INVALID_VALUE,
        "a batch, or a copy or memset of several rows, cannot be changed so"
    );
    let mut child = None;
    if let Operation::Child(graph) = new {
        let graphs = &mut call.state().graphs;
        let plan = graphs.plan(graph);
        graphs.destroy(graph)?;
        child = Some(plan?);
    }
    with_step(call, executable, node, |step| {
        if let Some((old, new)) = step.child.as_mut().zip(child) {
            let Ok(plan) = updated(old, &new) else { refuse!(INVALID_VALUE, "the child graph has another shape") };
            *old = plan;
        }
        (step.operation, step.site) = (new, call.site());
        Ok(())
    })
}
