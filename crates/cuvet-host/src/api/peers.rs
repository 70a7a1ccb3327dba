//! Access from one GPU to the memory of another, and the order of copies between them.
//!
//! Every GPU can be the peer of every other, as over NVLink.

use cuvet_device::{CudaError, StreamPosition};

use super::driver::contexts::known;
use super::prelude::*;
use crate::device::{Block, Origin, Work};

calls! {
    Driver {
        cudaDeviceCanAccessPeer => |call: &Call, to: Pointer<i32>, device: i32, peer: i32| {
            call.write(to, (call.ordinal(device)? != call.ordinal(peer)?).into())
        },
        cudaDeviceGetP2PAttribute => attribute,
    }
    Context {
        cudaDeviceEnablePeerAccess => |call: &Call, peer: i32, flags: u32| enable(call, call.ordinal(peer)?, flags),
        cudaDeviceDisablePeerAccess => |call: &Call, peer: i32| disable(call, call.ordinal(peer)?),
        cuCtxEnablePeerAccess => |call: &Call, peer: u64, flags: u32| {
            known(call, 0).and_then(|_| enable(call, known(call, peer)?.device, flags))
        },
        cuCtxDisablePeerAccess => |call: &Call, peer: u64| {
            known(call, 0).and_then(|_| disable(call, known(call, peer)?.device))
        },
    }
}

fn attribute(call: &Call, to: Pointer<i32>, attribute: u32, device: i32, peer: i32) -> Result {
    require!(call.ordinal(device)? != call.ordinal(peer)?, INVALID_DEVICE, "a device is not its own peer");
    match attribute {
        // The link's rank, and whether it has only some atomics.
        1 | 5 => call.write(to, 0),
        // Whether it has access, atomics and access to arrays.
        2..=4 => call.write(to, 1),
        _ => refuse!(INVALID_VALUE, "there is no attribute {attribute}"),
    }
}

fn enable(call: &Call, peer: usize, flags: u32) -> Result {
    require!(peer != call.device(), PEER_ACCESS_UNSUPPORTED, "a device is not its own peer");
    require!(flags == 0, INVALID_VALUE, "the flags must be 0");
    let peers = &mut call.state().devices[call.device()].peers;
    // Libraries enable it without knowing whether another has, and the program has what it asked for.
    let was_enabled = std::mem::replace(peers, *peers | 1 << peer) >> peer & 1 == 1;
    if was_enabled { Err(Failure::Quiet(CudaError::PEER_ACCESS_ALREADY_ENABLED)) } else { Ok(()) }
}

fn disable(call: &Call, peer: usize) -> Result {
    let peers = &mut call.state().devices[call.device()].peers;
    require!(*peers >> peer & 1 == 1, PEER_ACCESS_NOT_ENABLED, "access to device {peer} was never enabled");
    *peers &= !(1 << peer);
    Ok(())
}

/// The other devices with which a copy or memset that is not `Async` keeps in step.
#[derive(Default)]
pub(super) struct Crossing {
    devices: Vec<usize>,
    /// It is a copy from one device to another, which keeps in step with all their streams and not just the legacy ones.
    is_peer_copy: bool,
}

impl Call<'_> {
    /// Whether the address is another device's, and the call's device has no access to it.
    pub(super) fn is_peer_denied(&self, address: u64) -> bool {
        let seen = self.process.memory.seen_by(self.device(), self.state().devices[self.device()].peers);
        seen.denial(address, false).is_some_and(|(_, allocation)| allocation.device() != self.device())
    }

    /// Makes the queue wait for the devices that hold these addresses.
    pub(super) fn start_crossing(&self, queue: u64, addresses: &[u64], order: Order) -> Crossing {
        if order.is_async || self.gpus().len() == 1 {
            return Crossing::default();
        }
        let found = addresses.iter().filter_map(|&address| self.process.memory.find(address));
        let mut devices: Vec<usize> =
            found.filter(|end| !end.kind().is_host_visible()).map(|end| end.device()).collect();
        devices.dedup();
        let is_peer_copy = devices.len() > 1;
        devices.retain(|&device| device != self.device());
        let after = if is_peer_copy {
            devices.push(self.device());
            self.process.ends_on(&devices)
        } else {
            devices.iter().flat_map(|&device| self.process.ends(Some(self.process.legacy_queue(device)))).collect()
        };
        if !after.is_empty() {
            self.process.enqueue(self.channel, queue, after, self.site(), Work::Nothing);
        }
        Crossing { devices, is_peer_copy }
    }

    /// Makes those devices wait for the operation at `at`.
    pub(super) fn end_crossing(&self, Crossing { devices, is_peer_copy }: Crossing, at: StreamPosition) {
        for device in devices {
            if is_peer_copy {
                self.process.hold_all_until(device, at);
            } else {
                self.process.enqueue(
                    self.channel,
                    self.process.legacy_queue(device),
                    vec![at],
                    self.site(),
                    Work::Nothing,
                );
            }
        }
    }

    /// Waits, as a free does, for the call's device and for every other that may reach one of the blocks.
    pub(super) fn wait_for_users(&self, blocks: &[Block]) -> Result {
        if self.gpus().len() == 1 {
            return self.wait_for_device();
        }
        let reaches = |device: usize, peers: u32, block: &Block| {
            !matches!(block.origin, Origin::Device | Origin::Array)
                || block.device == device
                || peers >> block.device & 1 == 1
        };
        let peers: Vec<u32> = self.state().devices.iter().map(|device| device.peers).collect();
        let is_user = |&device: &usize| {
            device == self.device() || blocks.iter().any(|block| reaches(device, peers[device], block))
        };
        // A copy needs no peer access.
        self.process.let_finish(self.channel, &self.process.transfer_ends());
        self.wait_for(self.process.ends_on(&(0..peers.len()).filter(is_user).collect::<Vec<_>>()))
    }
}
