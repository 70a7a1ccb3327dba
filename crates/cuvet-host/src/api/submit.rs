//! Giving an operation to a stream.

use std::sync::Arc;

use cuvet_debuginfo::CallSite;
use cuvet_device::StreamPosition;

use super::prelude::*;
use crate::device::{Operation, Recorded, Route, Stamp, State, ValueStep, Work};

/// Gives a launch what the device has at the time that it is issued.
pub(super) fn equip(state: &State, launch: &mut cuvet_device::Launch) {
    let device = launch.memory.device();
    launch.memory = Arc::new(launch.memory.seen_by(device, state.devices[device].peers));
    launch.limits = state.devices[device].settings.limits.grown_for(launch.facts());
    launch.textures = state.textures.clone();
    launch.texture_sources = state.texture_sources.clone();
}

impl Call<'_> {
    /// Captures the operation if the stream is being captured, and otherwise gives its queue.
    pub(super) fn capture_or_queue(
        &self,
        stream: Stream,
        operation: impl FnOnce() -> Operation,
    ) -> Result<Option<u64>> {
        let mut state = self.state();
        let stream = self.resolve(&mut state, stream)?;
        match state.route(stream)? {
            Route::Queue(queue) => Ok(Some(queue)),
            Route::Capture(capture) => state.capture(capture, stream, operation(), self.site()).map(|()| None),
        }
    }

    pub(super) fn is_capturing(&self, stream: Stream) -> Result<bool> {
        let mut state = self.state();
        let stream = self.resolve(&mut state, stream)?;
        Ok(matches!(state.route(stream)?, Route::Capture(_)))
    }

    /// Captures or queues the operation, and in the second case gives its place.
    pub(super) fn submit(&self, stream: Stream, operation: Operation) -> Result<Option<StreamPosition>> {
        let site = self.site();
        let mut state = self.state();
        let stream = self.resolve(&mut state, stream)?;
        let at = match state.route(stream)? {
            Route::Queue(queue) => self.issue(&mut state, queue, Vec::new(), site, operation)?,
            Route::Capture(capture) => return state.capture(capture, stream, operation, site).map(|()| None),
        };
        drop(state);
        self.process.pace(self.channel, at);
        Ok(Some(at))
    }

    pub(super) fn enqueue(&self, queue: u64, work: Work) -> StreamPosition {
        self.process.enqueue(self.channel, queue, Vec::new(), self.site(), work)
    }

    pub(super) fn issue(
        &self,
        state: &mut State,
        queue: u64,
        mut after: Vec<StreamPosition>,
        site: CallSite,
        operation: Operation,
    ) -> Result<StreamPosition> {
        let work = match operation {
            Operation::Empty | Operation::Child(_) | Operation::Conditional(_) => Work::Nothing,
            Operation::Kernel(kernel) => {
                let mut launch = kernel.launch;
                equip(state, &mut launch);
                Work::Launch(launch)
            }
            Operation::Copy(transfer, _) => {
                if !self.process.link.is_direct() {
                    self.process.ensure_agent(self.channel)?;
                }
                let at = self.process.enqueue(self.channel, queue, after, site, Work::Copy { transfer, staged: None });
                [transfer.to, transfer.from].iter().for_each(|end| self.process.use_borrowed(end.address, at));
                return Ok(at);
            }
            Operation::Fill(fill) => Work::Fill(fill),
            Operation::Library(work) => Work::Library(work),
            Operation::Host(host) => {
                self.process.ensure_agent(self.channel)?;
                Work::HostFunction { function: host.function, data: host.data }
            }
            Operation::Values(steps) => {
                let mut all = steps.iter().map(|step| match step.0 {
                    ValueStep::Write(word, value) => Work::WriteValue(word, value),
                    ValueStep::Wait(wait) => Work::WaitValue(wait),
                    ValueStep::Barrier => Work::Nothing,
                });
                let last = all.next_back().unwrap_or(Work::Nothing);
                all.for_each(|work| {
                    _ = self.process.enqueue(self.channel, queue, std::mem::take(&mut after), site.clone(), work)
                });
                last
            }
            Operation::Wait(event) => match state.events.get(event)?.latest() {
                Recorded::At(point, _) => {
                    after.push(point);
                    if self.process.is_own(point) { Work::Nothing } else { Work::Follow(point) }
                }
                _ => Work::Nothing,
            },
            Operation::Record(event) => {
                let (event, stamp) = (state.events.get_mut(event)?, Stamp::default());
                let at = self.process.enqueue(self.channel, queue, after, site, Work::Stamp(stamp.clone()));
                event.recorded = Recorded::At(at, stamp);
                event.shared.iter().for_each(|shared| *shared.lock() = Some(at));
                return Ok(at);
            }
            Operation::Allocate(node, grants) => Work::Allocate {
                address: node.address,
                size: node.size,
                device: node.pool.location.id as usize,
                grants,
            },
            Operation::Free(address) => Work::Free { address },
        };
        Ok(self.process.enqueue(self.channel, queue, after, site, work))
    }
}
