//! Graphs: their making, and the edges between their nodes.
//!
//! A graph is built from explicit nodes or by [`capture`], and [`executables`] are made from it. [`launch`] gives each
//! chain of nodes a queue, so that branches run side by side.
//!
//! A graph cannot be launched or updated from the device.

pub(super) mod capture;
pub(super) mod conditional;
pub(super) mod executables;
pub(super) mod launch;
pub(super) mod nodes;
pub(super) mod objects;
mod parameters;
mod update;

use std::fmt::Write;

use cuvet_device::CudaError;

use super::prelude::*;
use crate::device::{Edge, Graph, Graphs, Operation};

calls! {
    Context {
        cudaGraphCreate => create,
        cudaGraphDestroy => destroy,
        cudaGraphClone => clone,
        cudaGraphNodeFindInClone => find_in_clone,
        cudaGraphDestroyNode => destroy_node,
        cudaGraphAddDependencies => add_edges,
        cudaGraphRemoveDependencies => remove_edges,
        cudaGraphGetNodes => |call: &Call, graph: u64, to: Handles, count: Pointer<usize>| {
            answer_lists(call, &[(to, call.state().graphs.graphs.get(graph)?.nodes.clone())], count)
        },
        cudaGraphGetRootNodes => roots,
        cudaGraphGetEdges => edges,
        cudaGraphNodeGetDependencies => |call: &Call, node: u64, to: Handles, data: EdgeData, count: Pointer<usize>| {
            neighbours(call, node, to, data, count, |edge| (edge.to, edge.from))
        },
        cudaGraphNodeGetDependentNodes => |call: &Call, node: u64, to: Handles, data: EdgeData, count: Pointer<usize>| {
            neighbours(call, node, to, data, count, |edge| (edge.from, edge.to))
        },
        cudaGraphNodeGetType => |call: &Call, node: u64, to: Pointer<u32>| {
            call.write(to, call.state().graphs.nodes.get(node)?.operation.kind())
        },
        cudaGraphNodeGetContainingGraph => |call: &Call, node: u64, to: Handles| {
            call.write(to, call.state().graphs.nodes.get(node)?.graph)
        },
        cudaGraphDebugDotPrint => print,
    }
}

type Handles = Pointer<u64>;
/// A list of `cudaGraphEdgeData`, which may be null, in the forms of a call that have it.
type EdgeData = Option<Pointer<u64>>;

/// Each node with its edge's data.
fn read_dependencies(call: &Call, nodes: Handles, data: EdgeData, count: u64) -> Result<Vec<(u64, u64)>> {
    let data = data.filter(|data| !data.is_null()).map(|data| call.read_list(data, count)).transpose()?;
    Ok(call.read_list(nodes, count)?.into_iter().zip(data.into_iter().flatten().chain(std::iter::repeat(0))).collect())
}

/// Gives the lists' length if the first has nowhere to go. Otherwise fills the room that `count` says there is.
fn answer_lists(call: &Call, lists: &[(Handles, Vec<u64>)], count: Pointer<usize>) -> Result {
    let length = lists[0].1.len();
    if lists[0].0.is_null() {
        return call.write(count, length);
    }
    let room = call.read(count)?;
    for (to, list) in lists.iter().filter(|(to, _)| !to.is_null()) {
        let mut answer = call.read_list(*to, room as u64)?;
        answer.iter_mut().zip(list.iter().chain(std::iter::repeat(&0))).for_each(|(slot, &value)| *slot = value);
        call.write_list(*to, &answer)?;
    }
    call.write(count, length.min(room))
}

fn create(call: &Call, to: Handles, flags: u32) -> Result {
    require!(flags == 0, INVALID_VALUE, "the flags must be 0");
    call.write(to, call.state().graphs.graphs.insert(Graph::default()))
}

fn destroy(call: &Call, graph: u64) -> Result {
    let graphs = &mut call.state().graphs;
    require!(!graphs.graphs.get(graph)?.is_child, INVALID_VALUE, "the graph belongs to a node");
    graphs.destroy(graph)?;
    objects::collect(call, graphs)
}

fn clone(call: &Call, to: Handles, graph: u64) -> Result {
    call.write(to, call.state().graphs.duplicate(graph, false)?)
}

fn find_in_clone(call: &Call, to: Handles, original: u64, clone: u64) -> Result {
    let graphs = &call.state().graphs;
    let is_twin = |&&node: &&u64| graphs.nodes.get(node).is_ok_and(|node| node.original == Some(original));
    match graphs.graphs.get(clone)?.nodes.iter().find(is_twin) {
        Some(&twin) => call.write(to, twin),
        None => refuse!(INVALID_VALUE, "the graph has no clone of this node"),
    }
}

fn shrinkable(graphs: &mut Graphs, graph: u64) -> Result<&mut Graph> {
    let graph = graphs.graphs.get_mut(graph)?;
    require!(
        !graph.manages_memory,
        NOT_SUPPORTED,
        "nothing can be removed from a graph that allocates or frees memory"
    );
    Ok(graph)
}

fn destroy_node(call: &Call, node: u64) -> Result {
    let graphs = &mut call.state().graphs;
    let graph = shrinkable(graphs, graphs.nodes.get(node)?.graph)?;
    graph.nodes.retain(|&other| other != node);
    graph.edges.retain(|edge| edge.from != node && edge.to != node);
    graphs.forget_node(node)?;
    objects::collect(call, graphs)
}

fn read_edges(call: &Call, from: Handles, to: Handles, data: EdgeData, count: u64) -> Result<Vec<Edge>> {
    let ends = read_dependencies(call, from, data, count)?.into_iter().zip(call.read_list(to, count)?);
    Ok(ends.map(|((from, data), to)| Edge { from, to, data }).collect())
}

fn position(graph: &Graph, edge: Edge) -> Option<usize> {
    graph.edges.iter().position(|other| (other.from, other.to) == (edge.from, edge.to))
}

fn add_edges(call: &Call, graph: u64, from: Handles, to: Handles, data: EdgeData, count: u64) -> Result {
    let graphs = &mut call.state().graphs;
    for edge in read_edges(call, from, to, data, count)? {
        graphs.require_member(graph, edge.from).and(graphs.require_member(graph, edge.to))?;
        let graph = graphs.graphs.get_mut(graph)?;
        require!(edge.from != edge.to, INVALID_VALUE, "a node cannot depend on itself");
        require!(position(graph, edge).is_none(), INVALID_VALUE, "the graph already has this edge");
        graph.edges.push(edge);
    }
    Ok(())
}

fn remove_edges(call: &Call, graph: u64, from: Handles, to: Handles, data: EdgeData, count: u64) -> Result {
    let graphs = &mut call.state().graphs;
    let graph = shrinkable(graphs, graph)?;
    for edge in read_edges(call, from, to, data, count)? {
        let Some(index) = position(graph, edge) else { refuse!(INVALID_VALUE, "the graph has no such edge") };
        graph.edges.remove(index);
    }
    Ok(())
}

fn roots(call: &Call, graph: u64, to: Handles, count: Pointer<usize>) -> Result {
    let state = call.state();
    let graph = state.graphs.graphs.get(graph)?;
    let dependent: rustc_hash::FxHashSet<u64> = graph.edges.iter().map(|edge| edge.to).collect();
    answer_lists(call, &[(to, graph.nodes.iter().copied().filter(|node| !dependent.contains(node)).collect())], count)
}

fn edges(call: &Call, graph: u64, from: Handles, to: Handles, data: EdgeData, count: Pointer<usize>) -> Result {
    let edges = call.state().graphs.graphs.get(graph)?.edges.clone();
    let column = |field: fn(&Edge) -> u64| edges.iter().map(field).collect();
    let data = (data.unwrap_or(Pointer::new(0)), column(|edge| edge.data));
    answer_lists(call, &[(from, column(|edge| edge.from)), (to, column(|edge| edge.to)), data], count)
}

/// `ends` gives an edge's near end and its far end.
fn neighbours(
    call: &Call,
    node: u64,
    to: Handles,
    data: EdgeData,
    count: Pointer<usize>,
    ends: fn(&Edge) -> (u64, u64),
) -> Result {
    let graphs = &call.state().graphs;
    let edges = graphs.graphs.get(graphs.nodes.get(node)?.graph)?.edges.iter().filter(|edge| ends(edge).0 == node);
    let (nodes, values) = edges.map(|edge| (ends(edge).1, edge.data)).unzip();
    answer_lists(call, &[(to, nodes), (data.unwrap_or(Pointer::new(0)), values)], count)
}

fn print(call: &Call, graph: u64, path: u64) -> Result {
    let graphs = &call.state().graphs;
    let graph = graphs.graphs.get(graph)?;
    let mut text = String::from("digraph dot {\n");
    for &node in &graph.nodes {
        let label = match &graphs.nodes.get(node)?.operation {
            Operation::Kernel(kernel) => &kernel.launch.kernel,
            Operation::Library(work) => work.call,
            Operation::Empty => "EMPTY",
            Operation::Copy(..) => "MEMCPY",
            Operation::Fill(_) => "MEMSET",
            Operation::Values(_) => "BATCH_MEM_OP",
            Operation::Host(_) => "HOST",
            Operation::Child(_) => "GRAPH",
            Operation::Wait(_) => "EVENT_WAIT",
            Operation::Record(_) => "EVENT_RECORD",
            Operation::Allocate(..) => "MEM_ALLOC",
            Operation::Free(_) => "MEM_FREE",
            Operation::Conditional(_) => "CONDITIONAL",
        };
        let _ = writeln!(text, "\"{node:x}\" [label=\"{label}\"];");
    }
    text.extend(graph.edges.iter().map(|Edge { from, to, .. }| format!("\"{from:x}\" -> \"{to:x}\";\n")));
    let path = call.process.link.read_text(call.channel, path)?;
    let written = std::fs::write(call.process.link.working_directory().join(&path), text + "}\n");
    Ok(written.map_err(|error| CudaError::OPERATING_SYSTEM.because(format!("cannot write {path}: {error}")))?)
}
