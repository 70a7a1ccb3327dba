//! Conditional handles and nodes, and the graphs with them that cannot be instantiated.

use cuvet_device::memory::Kind;
use cuvet_device::{EventKind, Extent, NestedEvent, Region};

use super::Handles;
use crate::api::arguments::{Argument, Arguments};
use crate::api::prelude::*;
use crate::device::{Condition, Conditional, ConditionalKind, Fill, Graph, Graphs, Operation, Plan};

calls! {
    Context {
        cudaGraphConditionalHandleCreate => create_handle,
    }
}

const ASSIGN_DEFAULT: u32 = 1;
/// More than any real switch has, so that a wrong size cannot exhaust memory.
const MOST_CASES: u32 = 1 << 20;

/// Values of `cudaGraphInstantiateResult`.
const OPERATION_NOT_SUPPORTED: u32 = 3;
const MULTIPLE_DEVICES: u32 = 4;
const HANDLE_UNUSED: u32 = 5;

/// The arguments after the graph. The driver's form and the runtime's second form start with a context.
struct FirstValue {
    value: u32,
    flags: u32,
}

impl Argument for FirstValue {
    fn take(from: &mut Arguments) -> Self {
        if from.export.is_driver || from.export.revision >= 2 {
            let _context: u64 = from.take();
        }
        Self { value: from.take(), flags: from.take() }
    }
}

fn create_handle(call: &Call, to: Handles, graph: u64, FirstValue { value, flags }: FirstValue) -> Result {
    require!(flags <= ASSIGN_DEFAULT, INVALID_VALUE, "the flags {flags:#x} are unknown");
    let state = &mut *call.state();
    let graph = state.graphs.graphs.get_mut(graph)?;
    let memory = call.process.memory.on(call.device()).allocate(4, Kind::Device).map_err(Failure::exhausted)?;
    let handle = memory.address();
    call.write(to, handle)?;
    graph.conditions.push(Condition { handle, default: (flags == ASSIGN_DEFAULT).then_some(value), is_used: false });
    call.report(EventKind::Nested(NestedEvent::ConditionCreated(memory)));
    Ok(())
}

/// Reads a `cudaConditionalNodeParams`, and answers with the new bodies.
pub(super) fn node(call: &Call, parameters: u64) -> Result<Operation> {
    let handle = call.read(Pointer::<u64>::new(parameters))?;
    let [kind, size] = call.read(Pointer::<[u32; 2]>::new(parameters.wrapping_add(8)))?;
    let (kind, most) = match kind {
        0 => (ConditionalKind::If, 2),
        1 => (ConditionalKind::While, 1),
        2 => (ConditionalKind::Switch, MOST_CASES),
        _ => refuse!(INVALID_VALUE, "there is no conditional type {kind}"),
    };
    require!((1..=most).contains(&size), INVALID_VALUE, "a conditional node of this type cannot have {size} bodies");
    let body = |_| call.state().graphs.graphs.insert(Graph { is_child: true, ..Graph::default() });
    let bodies: Vec<u64> = (0..size).map(body).collect();
    call.write(Pointer::new(parameters.wrapping_add(16)), call.lend(bytemuck::cast_slice(&bodies))?)?;
    Ok(Operation::Conditional(Conditional { handle, kind, bodies }))
}

/// The `cudaGraphInstantiateResult` and the reason, if its conditional handles or nodes keep a graph from being
/// instantiated.
pub(super) fn flaw(call: &Call, graphs: &Graphs, graph: u64) -> Result<Option<(u32, &'static str)>> {
    let mut pending = vec![(graph, false)];
    while let Some((graph, is_in_body)) = pending.pop() {
        let graph = graphs.graphs.get(graph)?;
        if graph.conditions.iter().any(|condition| !condition.is_used) {
            return Ok(Some((HANDLE_UNUSED, "no node uses one of the graph's conditional handles")));
        }
        for &node in &graph.nodes {
            let is_pageable = |end: Region| call.process.memory.find(end.address).is_none() && is_on_host(end);
            match &graphs.nodes.get(node)?.operation {
                Operation::Conditional(node) => pending.extend(node.bodies.iter().map(|&body| (body, true))),
                _ if !is_in_body => {}
                &Operation::Child(child) => pending.push((child, true)),
                Operation::Copy(transfer, _) if is_pageable(transfer.to) || is_pageable(transfer.from) => {
                    return Ok(Some((MULTIPLE_DEVICES, "a conditional node's body copies pageable memory")));
                }
                Operation::Empty
                | Operation::Kernel(_)
                | Operation::Copy(..)
                | Operation::Fill(_)
                | Operation::Library(_) => {}
                _ => {
                    let why = "a conditional node's body has a host, event or memory node";
                    return Ok(Some((OPERATION_NOT_SUPPORTED, why)));
                }
            }
        }
    }
    Ok(None)
}

fn is_on_host(end: Region) -> bool {
    !cuvet_ir::address_map::RESERVED.contains(&end.address)
}

/// What gives the handles of a graph and its bodies their default values.
pub(super) fn defaults(plan: &Plan) -> Vec<Operation> {
    let assignment = |condition: &Condition| {
        let (to, extent) = (Region::new(condition.handle, 4, 1), Extent::line(4));
        Some(Operation::Fill(Fill { to, extent, value: condition.default?, element_bytes: 4 }))
    };
    let of_bodies = plan.steps.iter().flat_map(|step| &step.bodies).flat_map(defaults);
    plan.conditions.iter().filter_map(assignment).chain(of_bodies).collect()
}
