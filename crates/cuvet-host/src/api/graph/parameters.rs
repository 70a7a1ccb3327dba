//! The ways in which calls describe what a node does.

use std::collections::BTreeMap;
use std::sync::Arc;

use cuvet_device::{Extent, Region};

use crate::abi::{AllocationNode, CopyParameters, FillNode, HostNode, KernelNode, ValueNode};
use crate::api::arguments::{Argument, Arguments};
use crate::api::launches::{LaunchRequest, dim3};
use crate::api::prelude::*;
use crate::api::{array_copies, copies, driver, fills, pools, streams};
use crate::device::{Fill, Operation, Transfer};

/// The arguments that end a call which adds or changes a node.
pub(super) trait Parameters: Argument {
    fn operation(self, call: &Call) -> Result<Operation>;
}

/// Defines a [`Parameters`] from a function of those arguments.
macro_rules! parameters {
    ($($name:ident($call:ident $(, $argument:ident: $type:ty)*) $body:block)*) => {$(
        pub(super) struct $name { $($argument: $type),* }

        impl Argument for $name {
            fn take(_from: &mut Arguments) -> Self {
                Self { $($argument: _from.take()),* }
            }
        }

        impl Parameters for $name {
            fn operation(self, $call: &Call) -> Result<Operation> {
                let Self { $($argument),* } = self;
                $body
            }
        }
    )*};
}

parameters! {
    Empty(_call) { Ok(Operation::Empty) }

    Kernel(call, node: Pointer<KernelNode>) {
        let (after, mut node) = (node.0.wrapping_add(size_of::<KernelNode>() as u64), call.read(node)?);
        if node.function == 0 && call.export.is_driver {
            // The driver's form of it can name a library's kernel instead.
            node.function = call.read(Pointer::new(after))?;
        }
        let (grid, block, shared_bytes) = (dim3(node.grid), dim3(node.block), node.shared_bytes.into());
        let (arguments, extra) = (Pointer::new(node.arguments), Pointer::new(node.extra));
        let (stub, attributes) = (node.function, BTreeMap::new());
        let request = LaunchRequest { stub, grid, block, shared_bytes, arguments, extra, attributes };
        request.prepare(call).map(Operation::Kernel)
    }

    Copy3d(call, node: Pointer<CopyParameters>) {
        let described = match call.export.is_driver {
            true => driver::transfers::parameters(call, call.read(Pointer::new(node.0))?)?,
            false => call.read(node)?,
        };
        copy(call, array_copies::transfer(call, &described)?, Some(described))
    }

    Copy1d(call, to: u64, from: u64, size: u64, direction: u32) {
        copy(call, copies::line(to, from, size, direction), None)
    }

    ToSymbol(call, symbol: u64, from: u64, size: u64, offset: u64, direction: u32) {
        copy(call, copies::to_symbol(call, symbol, from, size, offset, direction)?, None)
    }

    FromSymbol(call, to: u64, symbol: u64, size: u64, offset: u64, direction: u32) {
        copy(call, copies::from_symbol(call, to, symbol, size, offset, direction)?, None)
    }

    Memset(call, node: Pointer<FillNode>) {
        let FillNode { address, pitch, value, element_bytes, width, height } = call.read(node)?;
        require!(matches!(element_bytes, 1 | 2 | 4), INVALID_VALUE, "an element cannot have {element_bytes} bytes");
        require!(address.is_multiple_of(element_bytes.into()), INVALID_VALUE, "the destination is misaligned");
        let extent = Extent { width: width.saturating_mul(element_bytes.into()), height, depth: 1 };
        require!(extent.bytes() > 0, INVALID_VALUE, "the memset has no bytes");
        let fill = Fill { to: Region::new(address, pitch, height), extent, value, element_bytes };
        fills::check(call, &fill).map(|_| Operation::Fill(fill))
    }

    Values(call, node: Pointer<ValueNode>) {
        let ValueNode { count, operations, flags, .. } = call.read(node)?;
        driver::values::batch(call, count, Pointer::new(operations), flags)
    }

    Host(call, node: Pointer<HostNode>) { streams::host_function(call.read(node)?) }

    Child(call, graph: u64) { call.state().graphs.duplicate(graph, true).map(Operation::Child) }

    Record(call, event: u64) { Ok(call.state().events.get(event).map(|_| Operation::Record(event))?) }

    Wait(call, event: u64) { Ok(call.state().events.get(event).map(|_| Operation::Wait(event))?) }

    Allocate(call, node: Pointer<AllocationNode>) {
        let asked = call.read(node)?;
        let grants = pools::grants_of(call, &asked)?;
        let reserved = pools::reserve_for_graph(call, asked)?;
        call.write(node, *reserved).map(|()| Operation::Allocate(reserved, grants))
    }

    Free(call, address: u64) { pools::free_in_graph(call, address) }

    // A `cudaGraphNodeParams`, which has any of the others after its type.
    Any(call, node: Pointer<u32>) {
        let body = node.0.wrapping_add(16);
        let first = || call.read(Pointer::<u64>::new(body));
        match call.read(node)? {
            0 => Kernel { node: Pointer::new(body) }.operation(call),
            1 => Copy3d { node: Pointer::new(body.wrapping_add(16)) }.operation(call),
            2 => Memset { node: Pointer::new(body) }.operation(call),
            12 if call.export.is_driver => Values { node: Pointer::new(body) }.operation(call),
            3 => Host { node: Pointer::new(body) }.operation(call),
            4 => Child { graph: first()? }.operation(call),
            5 => Ok(Operation::Empty),
            6 => Wait { event: first()? }.operation(call),
            7 => Record { event: first()? }.operation(call),
            8 | 9 => Err(Failure::Unsupported("an external semaphore's node".into())),
            10 => Allocate { node: Pointer::new(body) }.operation(call),
            11 => Free { address: first()? }.operation(call),
            13 => super::conditional::node(call, body),
            kind => refuse!(INVALID_VALUE, "there is no node type {kind}"),
        }
    }
}

fn copy(call: &Call, transfer: Transfer, described: Option<CopyParameters>) -> Result<Operation> {
    require!(transfer.extent.bytes() > 0, INVALID_VALUE, "the copy has no bytes");
    call.check_copy(&transfer)?;
    call.borrow_ends(&transfer);
    Ok(Operation::Copy(transfer, described.map(Arc::new)))
}
