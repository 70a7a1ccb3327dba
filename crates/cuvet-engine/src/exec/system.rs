//! The functions that the driver supplies to kernels.

use std::sync::atomic::Ordering;

use cuvet_ir::{Dim3, SystemCall};

use super::{Done, StepContext, Trap, fault, printf};
use crate::state::Step;
use crate::{FaultKind, Printed};

impl StepContext<'_, '_> {
    pub(super) fn system(&mut self, call: SystemCall, step: &Step) -> Done {
        let run = self.env.run;
        self.threads.watchdog.writes += 1;
        if let SystemCall::Runtime(_) = call {
            if !run.launch.has_device_runtime {
                return Err(Box::new(Trap::Unsupported {
                    lane: self.regs.lanes().first(),
                    name: "the device runtime",
                }));
            }
            step.dst.iter().for_each(|&slot| self.regs.put_uniform(slot, 0));
            return Ok(());
        }
        for lane in self.regs.lanes().iter() {
            let (first, thread) = (self.regs.pair(&step.src, lane), self.env.thread(lane));
            let result = match call {
                SystemCall::Printf if first == 0 => u64::MAX,
                SystemCall::Printf => {
                    let (text, arguments) = printf::format(self, lane, first, self.regs.pair(&step.src[2..], lane))?;
                    self.printed.push(Printed { thread, text });
                    arguments.into()
                }
                SystemCall::Malloc => run.view.malloc(thread, first, run.launch.heap_limit),
                SystemCall::Free if first == 0 => 0,
                SystemCall::Free if run.view.free(first) => {
                    self.regions.refresh(run.frees.fetch_add(1, Ordering::Relaxed) + 1);
                    0
                }
                SystemCall::Free => return Err(fault(lane, FaultKind::InvalidFree(first))),
                SystemCall::Runtime(_) => unreachable!("it is an observer's to serve"),
                SystemCall::AssertFail => return Err(fault(lane, self.failed_assertion(step)?)),
            };
            self.regs.scratch.results[0].set_lane(lane, result as u32);
            self.regs.scratch.results[1].set_lane(lane, (result >> 32) as u32);
        }
        self.regs.commit_all(&step.dst);
        Ok(())
    }

    fn failed_assertion(&mut self, step: &Step) -> Done<FaultKind> {
        let (mut output, mut first) = (String::new(), None);
        for lane in self.regs.lanes().iter() {
            let mut text = |word: usize| -> Done<String> {
                let bytes = self.c_string(lane, self.regs.pair(&step.src[word..], lane), usize::MAX)?;
                Ok(String::from_utf8_lossy(&bytes).into_owned())
            };
            let (condition, file, function) = (text(0)?, text(2)?, text(5)?);
            let line = self.regs.lane(step.src[4], lane);
            let list = |Dim3 { x, y, z }| format!("[{x},{y},{z}]");
            let block = list(self.env.block.position);
            let thread = list(self.env.run.launch.block.position(self.env.thread(lane).thread.into()));
            output += &format!(
                "{file}:{line}: {function}: block: {block}, thread: {thread} Assertion `{condition}` failed.\n"
            );
            first.get_or_insert(condition);
        }
        Ok(FaultKind::Assert { condition: first.unwrap_or_default(), output: output.into_bytes() })
    }

    /// At most `limit` bytes of the string at a generic address.
    pub(super) fn c_string(&mut self, lane: usize, address: u64, limit: usize) -> Done<Vec<u8>> {
        if address == 0 {
            return Ok(b"(null)".to_vec());
        }
        let mut text = Vec::new();
        while text.len() < limit {
            match self.read_generic(lane, address.wrapping_add(text.len() as u64), 1)? {
                0 => break,
                byte => text.push(byte as u8),
            }
        }
        Ok(text)
    }
}
