//! User objects: resources of the program that live as long as the graphs that use them.

use cuvet_device::StreamPosition;

use super::Handles;
use crate::abi::HostNode;
use crate::api::prelude::*;
use crate::device::{Graphs, Operation, UserObject, Work};

calls! {
    Context {
        cudaUserObjectCreate => create,
        cudaUserObjectRetain => |call: &Call, object: u64, count: u32| retain(&mut call.state().graphs, object, count),
        cudaUserObjectRelease => |call: &Call, object: u64, count: u32| {
            release(call, &mut call.state().graphs, object, count)
        },
        cudaGraphRetainUserObject => retain_for_graph,
        cudaGraphReleaseUserObject => release_for_graph,
    }
}

fn positive(count: u32) -> Result<u64> {
    require!(count as i32 > 0, INVALID_VALUE, "the count of references is {count}");
    Ok(count.into())
}

fn create(call: &Call, to: Handles, data: u64, function: u64, count: u32, flags: u32) -> Result {
    require!(function != 0 && flags == 1, INVALID_VALUE, "it needs a destructor and cudaUserObjectNoDestructorSync");
    let object =
        UserObject { destructor: HostNode { function, data }, references: positive(count)?, used_until: Vec::new() };
    call.write(to, call.state().graphs.objects.insert(object))
}

fn retain(graphs: &mut Graphs, object: u64, count: u32) -> Result {
    graphs.objects.get_mut(object)?.references += positive(count)?;
    Ok(())
}

fn release(call: &Call, graphs: &mut Graphs, object: u64, count: u32) -> Result {
    require!(
        positive(count)? <= graphs.objects.get(object)?.references,
        INVALID_VALUE,
        "the object has fewer references"
    );
    graphs.release(object, count.into());
    collect(call, graphs)
}

fn retain_for_graph(call: &Call, graph: u64, object: u64, count: u32, flags: u32) -> Result {
    const MOVE: u32 = 1;
    require!(flags <= MOVE, INVALID_VALUE, "the flags {flags:#x} are unknown");
    let graphs = &mut call.state().graphs;
    graphs.objects.get(object)?;
    *graphs.graphs.get_mut(graph)?.objects.entry(object).or_default() += positive(count)?;
    if flags == MOVE { Ok(()) } else { retain(graphs, object, count) }
}

fn release_for_graph(call: &Call, graph: u64, object: u64, count: u32) -> Result {
    let graphs = &mut call.state().graphs;
    let held = &mut graphs.graphs.get_mut(graph)?.objects;
    match held.get(&object).and_then(|held| held.checked_sub(count.into())) {
        Some(0) => held.remove(&object),
        Some(left) => held.insert(object, left),
        None => refuse!(INVALID_VALUE, "the graph has fewer references to the object"),
    };
    release(call, graphs, object, count)
}

/// Takes a reference to each object of the graph and its children.
pub(super) fn hold(graphs: &mut Graphs, graph: u64) -> Result<Vec<u64>> {
    let (mut held, mut pending) = (Vec::new(), vec![graph]);
    while let Some(graph) = pending.pop() {
        let graph = graphs.graphs.get(graph)?;
        held.extend(graph.objects.keys());
        for &node in &graph.nodes {
            match &graphs.nodes.get(node)?.operation {
                &Operation::Child(child) => pending.push(child),
                Operation::Conditional(node) => pending.extend(&node.bodies),
                _ => {}
            }
        }
    }
    held.retain(|&object| retain(graphs, object, 1).is_ok());
    Ok(held)
}

/// Undoes [`hold`] for an executable whose last launch ends at `last`.
pub(super) fn let_go(call: &Call, graphs: &mut Graphs, held: Vec<u64>, last: Option<StreamPosition>) -> Result {
    for object in held {
        graphs.release(object, 1);
        if let Ok(object) = graphs.objects.get_mut(object) {
            object.used_until.extend(last);
        }
    }
    collect(call, graphs)
}

/// Has each object that nothing refers to destroyed, once no launch uses it.
pub(super) fn collect(call: &Call, graphs: &mut Graphs) -> Result {
    let unused: Vec<u64> =
        graphs.objects.iter().filter(|(_, object)| object.references == 0).map(|found| found.0).collect();
    for object in unused {
        let UserObject { destructor: HostNode { function, data }, used_until, .. } = graphs.objects.remove(object)?;
        call.process.ensure_agent(call.channel)?;
        let queue = call.process.open_queue(call.device(), false);
        call.process.enqueue(call.channel, queue, used_until, call.site(), Work::HostFunction { function, data });
        call.process.retire_queue(queue);
    }
    Ok(())
}
