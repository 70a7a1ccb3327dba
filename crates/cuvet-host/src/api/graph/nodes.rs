//! Adding nodes, and reading and changing what they do.

use cuvet_device::{Extent, Region};

use super::parameters::{self as kind, Parameters};
use super::{EdgeData, Handles, objects, read_dependencies};
use crate::abi::{
    AllocationNode, AttributeValue, CopyEnd, CopyParameters, FillNode, HostNode, KernelNode, PitchedPointer, ValueNode,
};
use crate::api::driver::values;
use crate::api::launches;
use crate::api::prelude::*;
use crate::device::{KernelCall, Operation};

/// The part of a node's operation that `$pattern` binds, if the node is of that kind.
macro_rules! part {
    ($call:expr, $node:expr, $pattern:pat => $value:expr) => {{
        let operation = $call.state().graphs.nodes.get($node)?.operation.clone();
        match operation {
            $pattern => $value,
            Operation::Library(work) => {
                return Err(Failure::Unsupported(format!("a node that {} has made", work.call)));
            }
            _ => refuse!(INVALID_VALUE, "the node is of another type"),
        }
    }};
}

calls! {
    Context {
        cudaGraphAddNode => add_any::<kind::Any>,
        cudaGraphAddEmptyNode => add::<kind::Empty>,
        cudaGraphAddKernelNode => add::<kind::Kernel>,
        cudaGraphAddMemcpyNode => add::<kind::Copy3d>,
        cudaGraphAddMemcpyNode1D => add::<kind::Copy1d>,
        cudaGraphAddMemcpyNodeToSymbol => add::<kind::ToSymbol>,
        cudaGraphAddMemcpyNodeFromSymbol => add::<kind::FromSymbol>,
        cudaGraphAddMemsetNode => add::<kind::Memset>,
        cuGraphAddBatchMemOpNode => add::<kind::Values>,
        cudaGraphAddHostNode => add::<kind::Host>,
        cudaGraphAddChildGraphNode => add::<kind::Child>,
        cudaGraphAddEventRecordNode => add::<kind::Record>,
        cudaGraphAddEventWaitNode => add::<kind::Wait>,
        cudaGraphAddMemAllocNode => add::<kind::Allocate>,
        cudaGraphAddMemFreeNode => add::<kind::Free>,

        cudaGraphNodeSetParams => set::<kind::Any>,
        cudaGraphKernelNodeSetParams => set::<kind::Kernel>,
        cudaGraphMemcpyNodeSetParams => set::<kind::Copy3d>,
        cudaGraphMemcpyNodeSetParams1D => set::<kind::Copy1d>,
        cudaGraphMemcpyNodeSetParamsToSymbol => set::<kind::ToSymbol>,
        cudaGraphMemcpyNodeSetParamsFromSymbol => set::<kind::FromSymbol>,
        cudaGraphMemsetNodeSetParams => set::<kind::Memset>,
        cuGraphBatchMemOpNodeSetParams => set::<kind::Values>,
        cudaGraphHostNodeSetParams => set::<kind::Host>,
        cudaGraphEventRecordNodeSetEvent => set::<kind::Record>,
        cudaGraphEventWaitNodeSetEvent => set::<kind::Wait>,

        cudaGraphKernelNodeGetParams => get_kernel,
        cudaGraphMemcpyNodeGetParams => get_copy,
        cudaGraphMemsetNodeGetParams => get_fill,
        cuGraphBatchMemOpNodeGetParams => |call: &Call, node: u64, to: Pointer<ValueNode>| {
            call.write(to, values::describe(call, &part!(call, node, Operation::Values(steps) => steps))?)
        },
        cudaGraphHostNodeGetParams => |call: &Call, node: u64, to: Pointer<HostNode>| {
            call.write(to, part!(call, node, Operation::Host(host) => host))
        },
        cudaGraphChildGraphNodeGetGraph => |call: &Call, node: u64, to: Handles| {
            call.write(to, part!(call, node, Operation::Child(graph) => graph))
        },
        cudaGraphEventRecordNodeGetEvent => |call: &Call, node: u64, to: Handles| {
            call.write(to, part!(call, node, Operation::Record(event) => event))
        },
        cudaGraphEventWaitNodeGetEvent => |call: &Call, node: u64, to: Handles| {
            call.write(to, part!(call, node, Operation::Wait(event) => event))
        },
        cudaGraphMemAllocNodeGetParams => |call: &Call, node: u64, to: Pointer<AllocationNode>| {
            call.write(to, part!(call, node, Operation::Allocate(asked, _) => *asked))
        },
        cudaGraphMemFreeNodeGetParams => |call: &Call, node: u64, to: Pointer<u64>| {
            call.write(to, part!(call, node, Operation::Free(address) => address))
        },

        cudaGraphKernelNodeGetAttribute => get_attribute,
        cudaGraphKernelNodeSetAttribute => set_attribute,
        cudaGraphKernelNodeCopyAttributes => copy_attributes,
    }
}

fn add<P: Parameters>(call: &Call, to: Handles, graph: u64, after: Handles, count: u64, parameters: P) -> Result {
    add_any(call, to, graph, after, None, count, parameters)
}

fn add_any<P: Parameters>(
    call: &Call,
    to: Handles,
    graph: u64,
    after: Handles,
    data: EdgeData,
    count: u64,
    parameters: P,
) -> Result {
    require!(!to.is_null(), INVALID_VALUE, "the pointer for the result is null");
    let (after, operation) = (read_dependencies(call, after, data, count)?, parameters.operation(call)?);
    call.write(to, call.state().graphs.add(graph, &after, operation, call.site())?)
}

/// A kernel node keeps its device, whichever is current when it is changed.
pub(super) fn stay_on_device(call: &Call, node: &Operation) {
    if let Operation::Kernel(kernel) = node {
        call.act_on(kernel.launch.memory.device());
    }
}

/// Makes `new` fit to take the place of `old`. A kernel node keeps its attributes.
pub(super) fn succeed(call: &Call, old: &Operation, mut new: Operation) -> Result<Operation> {
    require!(old.kind() == new.kind(), INVALID_VALUE, "the node is of another type");
    require!(
        !matches!(new, Operation::Allocate(..) | Operation::Free(_)),
        INVALID_VALUE,
        "a memory node cannot be changed"
    );
    require!(!matches!(new, Operation::Conditional(_)), NOT_SUPPORTED, "a conditional node cannot be changed");
    if let (Operation::Kernel(old), Operation::Kernel(new)) = (old, &mut new) {
        new.attributes = old.attributes.clone();
        launches::admit(call, new, &call.function(new.stub)?.settings)?;
    }
    Ok(new)
}

fn set<P: Parameters>(call: &Call, node: u64, parameters: P) -> Result {
    let old = call.state().graphs.nodes.get(node)?.operation.clone();
    stay_on_device(call, &old);
    let new = succeed(call, &old, parameters.operation(call)?)?;
    let graphs = &mut call.state().graphs;
    let node = graphs.nodes.get_mut(node)?;
    node.site = call.site();
    if let Operation::Child(replaced) = std::mem::replace(&mut node.operation, new) {
        graphs.destroy(replaced)?;
    }
    objects::collect(call, graphs)
}

fn kernel_of(call: &Call, node: u64) -> Result<Box<KernelCall>> {
    Ok(part!(call, node, Operation::Kernel(kernel) => kernel))
}

fn get_kernel(call: &Call, node: u64, to: Pointer<KernelNode>) -> Result {
    let KernelCall { stub, launch, .. } = *kernel_of(call, node)?;
    let values = call.lend(&launch.parameters)?;
    let pointers: Vec<u64> =
        launch.facts().parameters.iter().map(|parameter| values + u64::from(parameter.offset)).collect();
    let [grid, block] = [launch.grid, launch.block].map(|size| [size.x, size.y, size.z]);
    let (shared_bytes, arguments) = (launch.dynamic_shared_bytes, call.lend(bytemuck::cast_slice(&pointers))?);
    call.write(to, KernelNode { function: stub, grid, block, shared_bytes, arguments, ..KernelNode::default() })
}

fn get_copy(call: &Call, node: u64, to: Pointer<CopyParameters>) -> Result {
    let (transfer, described) = part!(call, node, Operation::Copy(transfer, described) => (transfer, described));
    let Extent { width, height, depth } = transfer.extent;
    let [from, target] = [transfer.from, transfer.to].map(|Region { address, row_pitch, .. }| CopyEnd {
        pointer: PitchedPointer { address, pitch: row_pitch, width, height },
        ..CopyEnd::default()
    });
    let derived =
        CopyParameters { from, to: target, extent: [width, height, depth], kind: transfer.direction, padding: 0 };
    call.write(to, described.map_or(derived, |described| *described))
}

fn get_fill(call: &Call, node: u64, to: Pointer<FillNode>) -> Result {
    let fill = part!(call, node, Operation::Fill(fill) => fill);
    let (width, height) = (fill.extent.width / u64::from(fill.element_bytes), fill.extent.height);
    let (address, pitch) = (fill.to.address, fill.to.row_pitch);
    call.write(to, FillNode { address, pitch, value: fill.value, element_bytes: fill.element_bytes, width, height })
}

fn get_attribute(call: &Call, node: u64, id: u32, to: Pointer<AttributeValue>) -> Result {
    call.write(to, kernel_of(call, node)?.attributes.get(&id).copied().unwrap_or_default())
}

fn change_kernel(call: &Call, node: u64, change: impl FnOnce(&mut KernelCall)) -> Result {
    let mut kernel = kernel_of(call, node)?;
    change(&mut kernel);
    call.act_on(kernel.launch.memory.device());
    let settings = call.function(kernel.stub)?.settings;
    launches::admit(call, &mut kernel, &settings)?;
    call.state().graphs.nodes.get_mut(node)?.operation = Operation::Kernel(kernel);
    Ok(())
}

fn set_attribute(call: &Call, node: u64, id: u32, value: Pointer<AttributeValue>) -> Result {
    let value = call.read(value)?;
    change_kernel(call, node, |kernel| kernel.attributes.extend([(id, value)]))
}

fn copy_attributes(call: &Call, to: u64, from: u64) -> Result {
    let attributes = kernel_of(call, from)?.attributes;
    change_kernel(call, to, |kernel| kernel.attributes = attributes)
}
