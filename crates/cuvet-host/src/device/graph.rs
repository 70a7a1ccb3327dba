//! Graphs, and the plans that are made from them for launching.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use cuvet_debuginfo::CallSite;
use cuvet_device::memory::Grants;
use cuvet_device::{Launch, StreamPosition, refuse, require};
use rustc_hash::FxHashMap;

use super::handles::handled;
use super::{Condition, Conditional, Fill, HandleTable, LibraryWork, Transfer, ValueStep};
use crate::abi::{AllocationNode, AttributeValue, CopyParameters, HostNode, ValueOperation};
use crate::error::Result;

/// What a stream is given, or a node does.
#[derive(Clone)]
pub(crate) enum Operation {
    Empty,
    Kernel(Box<KernelCall>),
    /// With the program's own description, if it gave one.
    Copy(Transfer, Option<Arc<CopyParameters>>),
    Fill(Fill),
    /// On a GPU it is one or more kernels.
    Library(LibraryWork),
    /// Each step with the program's own description.
    Values(Arc<[(ValueStep, ValueOperation)]>),
    Host(HostNode),
    Child(u64),
    Wait(u64),
    Record(u64),
    /// With the other devices that may reach the memory.
    Allocate(Arc<AllocationNode>, Arc<Grants>),
    Free(u64),
    Conditional(Conditional),
}

#[derive(Clone)]
pub(crate) struct KernelCall {
    pub(crate) stub: u64,
    pub(crate) launch: Box<Launch>,
    pub(crate) attributes: BTreeMap<u32, AttributeValue>,
}

impl Operation {
    /// Its `cudaGraphNodeType`.
    pub(crate) fn kind(&self) -> u32 {
        match self {
            Self::Kernel(_) | Self::Library(_) => 0,
            Self::Copy(..) => 1,
            Self::Fill(_) => 2,
            Self::Values(_) => 12,
            Self::Host(_) => 3,
            Self::Child(_) => 4,
            Self::Empty => 5,
            Self::Wait(_) => 6,
            Self::Record(_) => 7,
            Self::Allocate(..) => 10,
            Self::Free(_) => 11,
            Self::Conditional(_) => 13,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Edge {
    pub(crate) from: u64,
    pub(crate) to: u64,
    /// A `cudaGraphEdgeData`. Every kind of edge is run as a full dependency, which each of them allows.
    pub(crate) data: u64,
}

impl Edge {
    /// Its type, which follows its two ports, is `cudaGraphDependencyTypeProgrammatic`.
    fn is_programmatic(self) -> bool {
        self.data.to_le_bytes()[2] == 1
    }
}

#[derive(Clone, Default)]
pub(crate) struct Graph {
    pub(crate) nodes: Vec<u64>,
    pub(crate) edges: Vec<Edge>,
    /// How many references it holds to each user object.
    pub(crate) objects: BTreeMap<u64, u64>,
    pub(crate) is_child: bool,
    pub(crate) manages_memory: bool,
    pub(crate) conditions: Vec<Condition>,
    /// If it is the body of a conditional node, that node's graph.
    pub(crate) body_in: Option<u64>,
}

impl Graph {
    /// Whether it has, or is part of, a conditional handle or node.
    pub(crate) fn is_conditional(&self) -> bool {
        !self.conditions.is_empty() || self.body_in.is_some()
    }
}

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) graph: u64,
    pub(crate) operation: Operation,
    pub(crate) site: CallSite,
    /// The node that it was cloned from.
    pub(crate) original: Option<u64>,
}

pub(crate) struct Executable {
    pub(crate) graph: u64,
    pub(crate) plan: Arc<Plan>,
    pub(crate) flags: u64,
    /// For its parallel branches.
    pub(crate) queues: Vec<u64>,
    /// The end of its latest launch, which the next must follow.
    pub(crate) last: Option<StreamPosition>,
    pub(crate) objects: Vec<u64>,
}

#[derive(Clone)]
pub(crate) struct Plan {
    /// As the graph lists its nodes.
    pub(crate) steps: Vec<Step>,
    /// Indices of the steps, each after all that it depends on.
    pub(crate) order: Vec<usize>,
    pub(crate) conditions: Vec<Condition>,
}

impl Plan {
    pub(crate) fn try_each_kernel(&self, action: &mut impl FnMut(&KernelCall) -> Result) -> Result {
        self.steps.iter().filter(|step| step.enabled).try_for_each(|step| match &step.operation {
            Operation::Kernel(kernel) => action(kernel),
            _ => step.child.iter().chain(&step.bodies).try_for_each(|inner| inner.try_each_kernel(action)),
        })
    }
}

#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) node: u64,
    pub(crate) operation: Operation,
    pub(crate) site: CallSite,
    pub(crate) enabled: bool,
    pub(crate) after: Vec<usize>,
    /// One of its edges lets a kernel start before the one that it depends on has ended.
    pub(crate) has_programmatic_edge: bool,
    pub(crate) child: Option<Plan>,
    /// Those of a conditional node.
    pub(crate) bodies: Vec<Plan>,
}

impl Step {
    pub(crate) fn inner_steps(&mut self) -> impl Iterator<Item = &mut Step> {
        self.child.iter_mut().chain(&mut self.bodies).flat_map(|plan| &mut plan.steps)
    }
}

pub(crate) struct UserObject {
    pub(crate) destructor: HostNode,
    pub(crate) references: u64,
    /// The ends of launches that its destructor must wait for.
    pub(crate) used_until: Vec<StreamPosition>,
}

handled! {
    Graph: "graph", 4;
    Node: "graph node", 5;
    Executable: "executable graph", 6;
    UserObject: "user object", 7;
}

#[derive(Default)]
pub(crate) struct Graphs {
    pub(crate) graphs: HandleTable<Graph>,
    pub(crate) nodes: HandleTable<Node>,
    pub(crate) executables: HandleTable<Executable>,
    pub(crate) objects: HandleTable<UserObject>,
}

impl Graphs {
    pub(crate) fn require_member(&self, graph: u64, node: u64) -> Result {
        require!(self.nodes.get(node)?.graph == graph, INVALID_VALUE, "the node belongs to another graph");
        Ok(())
    }

    /// `after` gives each dependency with its edge's data.
    pub(crate) fn add(
        &mut self,
        graph: u64,
        after: &[(u64, u64)],
        operation: Operation,
        site: CallSite,
    ) -> Result<u64> {
        let mut distinct: Vec<u64> = after.iter().map(|dependency| dependency.0).collect();
        distinct.sort_unstable();
        distinct.dedup();
        require!(distinct.len() == after.len(), INVALID_VALUE, "a dependency is given twice");
        distinct.into_iter().try_for_each(|node| self.require_member(graph, node))?;
        if let Operation::Conditional(node) = &operation {
            self.attach(graph, node)?;
        }
        let owner = self.graphs.get_mut(graph)?;
        owner.manages_memory |= matches!(operation, Operation::Allocate(..) | Operation::Free(_));
        let to = self.nodes.insert(Node { graph, operation, site, original: None });
        owner.nodes.push(to);
        owner.edges.extend(after.iter().map(|&(from, data)| Edge { from, to, data }));
        Ok(to)
    }

    /// Gives a new conditional node its handle, which must be of its graph or of one around that.
    fn attach(&mut self, graph: u64, node: &Conditional) -> Result {
        let mut next = Some(graph);
        while let Some(holder) = next {
            let holder = self.graphs.get_mut(holder)?;
            next = holder.body_in;
            let Some(condition) = holder.conditions.iter_mut().find(|one| one.handle == node.handle) else { continue };
            require!(!condition.is_used, INVALID_VALUE, "another node has this conditional handle");
            condition.is_used = true;
            for &body in &node.bodies {
                self.graphs.get_mut(body)?.body_in = Some(graph);
            }
            return Ok(());
        }
        refuse!(INVALID_VALUE, "the conditional handle was not created for this graph")
    }

    pub(crate) fn duplicate(&mut self, original: u64, is_child: bool) -> Result<u64> {
        let source = self.graphs.get(original)?.clone();
        require!(!source.manages_memory, NOT_SUPPORTED, "a graph that allocates or frees memory cannot be copied");
        require!(!source.is_conditional(), NOT_SUPPORTED, "a graph with conditional nodes cannot be copied");
        let graph = self.graphs.insert(Graph::default());
        let mut twins = FxHashMap::default();
        for &node in &source.nodes {
            let mut twin = Node { graph, original: Some(node), ..self.nodes.get(node)?.clone() };
            if let Operation::Child(child) = &mut twin.operation {
                *child = self.duplicate(*child, true)?;
            }
            twins.insert(node, self.nodes.insert(twin));
        }
        for (&object, count) in &source.objects {
            self.objects.get_mut(object)?.references += count;
        }
        *self.graphs.get_mut(graph)? = Graph {
            nodes: source.nodes.iter().map(|node| twins[node]).collect(),
            edges: source
                .edges
                .iter()
                .map(|&edge| Edge { from: twins[&edge.from], to: twins[&edge.to], ..edge })
                .collect(),
            is_child,
            ..source
        };
        Ok(graph)
    }

    pub(crate) fn destroy(&mut self, graph: u64) -> Result {
        let graph = self.graphs.remove(graph)?;
        graph.objects.into_iter().for_each(|(object, count)| self.release(object, count));
        graph.nodes.into_iter().try_for_each(|node| self.forget_node(node))
    }

    pub(crate) fn forget_node(&mut self, node: u64) -> Result {
        match self.nodes.remove(node)?.operation {
            Operation::Child(child) => self.destroy(child),
            Operation::Conditional(node) => node.bodies.into_iter().try_for_each(|body| self.destroy(body)),
            _ => Ok(()),
        }
    }

    pub(crate) fn release(&mut self, object: u64, count: u64) {
        if let Ok(object) = self.objects.get_mut(object) {
            object.references = object.references.saturating_sub(count);
        }
    }

    pub(crate) fn plan(&self, graph: u64) -> Result<Plan> {
        let graph = self.graphs.get(graph)?;
        let step = |&node: &u64| {
            let Node { operation, site, .. } = self.nodes.get(node)?.clone();
            let child = if let Operation::Child(child) = operation { Some(self.plan(child)?) } else { None };
            let bodies = if let Operation::Conditional(node) = &operation { &node.bodies[..] } else { &[] };
            let bodies = bodies.iter().map(|&body| self.plan(body)).collect::<Result<_>>()?;
            Ok(Step {
                node,
                operation,
                site,
                enabled: true,
                after: Vec::new(),
                has_programmatic_edge: false,
                child,
                bodies,
            })
        };
        let mut steps = graph.nodes.iter().map(step).collect::<Result<Vec<_>>>()?;
        let index: FxHashMap<u64, usize> = graph.nodes.iter().copied().zip(0..).collect();
        let mut followers = vec![Vec::new(); steps.len()];
        for edge in &graph.edges {
            steps[index[&edge.to]].after.push(index[&edge.from]);
            steps[index[&edge.to]].has_programmatic_edge |= edge.is_programmatic();
            followers[index[&edge.from]].push(index[&edge.to]);
        }
        let mut waiting: Vec<usize> = steps.iter().map(|step| step.after.len()).collect();
        let mut ready: BinaryHeap<_> = (0..steps.len()).filter(|&step| waiting[step] == 0).map(Reverse).collect();
        let mut order = Vec::new();
        while let Some(Reverse(step)) = ready.pop() {
            order.push(step);
            for &follower in &followers[step] {
                waiting[follower] -= 1;
                ready.extend((waiting[follower] == 0).then_some(Reverse(follower)));
            }
        }
        require!(order.len() == steps.len(), INVALID_VALUE, "the graph has a cycle");
        Ok(Plan { steps, order, conditions: graph.conditions.clone() })
    }
}
