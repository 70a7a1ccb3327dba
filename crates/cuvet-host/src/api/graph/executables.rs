//! Instantiating graphs, and changing them afterwards.

use std::sync::Arc;

use super::parameters::{self as kind, Parameters};
use super::{Handles, nodes, objects};
use crate::abi::{Instantiation, UpdateResult};
use crate::api::prelude::*;
use crate::device::{Executable, Operation, Plan, Step};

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
        cudaGraphExecHostNodeSetParams => set::<kind::Host>,
        cudaGraphExecChildGraphNodeSetParams => set::<kind::Child>,
        cudaGraphExecEventRecordNodeSetEvent => set::<kind::Record>,
        cudaGraphExecEventWaitNodeSetEvent => set::<kind::Wait>,
    }
}

const UPLOAD: u64 = 2;
const DEVICE_LAUNCH: u64 = 4;
const TOPOLOGY_CHANGED: u32 = 2;
const NODE_TYPE_CHANGED: u32 = 3;

fn instantiate(call: &Call, to: Handles, graph: u64, flags: u64) -> Result {
    require!(flags < 16, INVALID_VALUE, "the flags {flags:#x} are unknown");
    if flags & DEVICE_LAUNCH != 0 {
        return Err(Failure::Unsupported("a graph that device code can launch".into()));
    }
    let graphs = &mut call.state().graphs;
    let taken =
        graphs.graphs.get(graph)?.manages_memory && graphs.executables.iter().any(|(_, other)| other.graph == graph);
    require!(!taken, NOT_SUPPORTED, "a graph that allocates or frees memory can have only one executable at a time");
    let plan = Arc::new(graphs.plan(graph)?);
    let objects = objects::hold(graphs, graph)?;
    let executable = Executable { graph, plan, flags: flags & !UPLOAD, queues: Vec::new(), last: None, objects };
    call.write(to, graphs.executables.insert(executable))
}

fn instantiate_with_parameters(call: &Call, to: Handles, graph: u64, parameters: Pointer<Instantiation>) -> Result {
    let given = call.read(parameters)?;
    let outcome = instantiate(call, to, graph, given.flags);
    call.write(parameters, Instantiation { error_node: 0, result: outcome.is_err().into(), ..given })?;
    outcome
}

fn destroy(call: &Call, executable: u64) -> Result {
    let graphs = &mut call.state().graphs;
    let executable = graphs.executables.remove(executable)?;
    executable.queues.into_iter().for_each(|queue| call.process.retire_queue(queue));
    objects::let_go(call, graphs, executable.objects, executable.last)
}

/// Pairs the nodes in the order of their making, and says where the two plans first differ in shape.
fn difference(old: &Plan, new: &Plan) -> Option<UpdateResult> {
    let at = |result, node| Some(UpdateResult { result, node, ..UpdateResult::default() });
    if old.steps.len() != new.steps.len() {
        return at(TOPOLOGY_CHANGED, 0);
    }
    let sorted = |step: &Step| step.after.iter().copied().collect::<std::collections::BTreeSet<_>>();
    old.steps.iter().zip(&new.steps).find_map(|(old, new)| match old.child.as_ref().zip(new.child.as_ref()) {
        _ if sorted(old) != sorted(new) => at(TOPOLOGY_CHANGED, new.node),
        _ if old.operation.kind() != new.operation.kind() => at(NODE_TYPE_CHANGED, new.node),
        children => children.and_then(|(old, new)| difference(old, new)),
    })
}

/// The executable goes on knowing its nodes by their first handles.
fn adopt(old: &mut Plan, new: Plan) {
    for (old, new) in old.steps.iter_mut().zip(new.steps) {
        (old.operation, old.site) = (new.operation, new.site);
        if let Some((old, new)) = old.child.as_mut().zip(new.child) {
            adopt(old, new);
        }
    }
}

fn update(call: &Call, handle: u64, graph: u64, to: Pointer<UpdateResult>) -> Result {
    let graphs = &mut call.state().graphs;
    graphs.graphs.get(graph)?;
    let (old, new) = (&graphs.executables.get(handle)?.plan, graphs.plan(graph));
    let cyclic = UpdateResult { result: TOPOLOGY_CHANGED, ..UpdateResult::default() };
    let difference = new.as_ref().map_or(Some(cyclic), |new| difference(old, new));
    call.write(to, difference.unwrap_or_default())?;
    if difference.is_some() {
        // Programs try this and instantiate afresh when it fails, so it is no mistake.
        return Err(Failure::Quiet(cuvet_device::CudaError::GRAPH_EXEC_UPDATE_FAILURE));
    }
    let held = objects::hold(graphs, graph)?;
    let executable = graphs.executables.get_mut(handle)?;
    adopt(Arc::make_mut(&mut executable.plan), new?);
    let (released, last) = (std::mem::replace(&mut executable.objects, held), executable.last);
    objects::let_go(call, graphs, released, last)
}

fn find(plan: &mut Plan, node: u64) -> Option<&mut Step> {
    plan.steps.iter_mut().find_map(|step| if step.node == node { Some(step) } else { find(step.child.as_mut()?, node) })
}

fn with_step<T>(call: &Call, executable: u64, node: u64, action: impl FnOnce(&mut Step) -> Result<T>) -> Result<T> {
    let mut state = call.state();
    match find(Arc::make_mut(&mut state.graphs.executables.get_mut(executable)?.plan), node) {
        Some(step) => action(step),
        None => refuse!(INVALID_VALUE, "the executable graph was not made from this node"),
    }
}

fn switch(call: &Call, executable: u64, node: u64, enabled: Option<bool>) -> Result<bool> {
    with_step(call, executable, node, |step| {
        let switchable = matches!(step.operation, Operation::Kernel(_) | Operation::Copy(..) | Operation::Fill(_));
        require!(switchable, INVALID_VALUE, "only kernel, memcpy and memset nodes can be disabled");
        step.enabled = enabled.unwrap_or(step.enabled);
        Ok(step.enabled)
    })
}

fn set<P: Parameters>(call: &Call, executable: u64, node: u64, parameters: P) -> Result {
    let old = with_step(call, executable, node, |step| Ok(step.operation.clone()))?;
    let new = nodes::succeed(call, &old, parameters.operation(call)?)?;
    let mut child = None;
    if let Operation::Child(graph) = new {
        let graphs = &mut call.state().graphs;
        let plan = graphs.plan(graph);
        graphs.destroy(graph)?;
        child = Some(plan?);
    }
    with_step(call, executable, node, |step| {
        if let Some((old, new)) = step.child.as_mut().zip(child) {
            require!(difference(old, &new).is_none(), INVALID_VALUE, "the child graph has another shape");
            adopt(old, new);
        }
        (step.operation, step.site) = (new, call.site());
        Ok(())
    })
}
