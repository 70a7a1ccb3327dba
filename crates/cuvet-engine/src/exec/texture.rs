//! Texture and surface instructions, a lane at a time.

use cuvet_ir::Space;
use cuvet_ir::texture::{Refusal, Request, TextureOp};

use super::{Done, StepContext, Trap, fault};
use crate::state::Step;
use crate::{AccessKind, FaultKind};

impl StepContext<'_, '_> {
    pub(super) fn texture(&mut self, op: TextureOp, step: &Step) -> Done {
        let textures = self.env.run.launch.textures;
        for lane in self.regs.lanes().iter() {
            let request = Request::from_words(std::array::from_fn(|word| self.regs.lane(step.src[word], lane)));
            let Some(texture) = textures.and_then(|textures| textures.get(&request.handle.into())) else {
                return Err(fault(lane, FaultKind::NoSuchTexture(request.handle)));
            };
            let read = |address, bytes| self.read_global(lane, address, bytes).ok();
            let words = op.evaluate(texture, request, read).map_err(|refusal| match refusal {
                Refusal::OutsideSurface => fault(lane, FaultKind::OutsideSurface),
                Refusal::Unreadable(address) => {
                    let (access, bytes) = (AccessKind::Load, texture.format.bytes());
                    fault(lane, FaultKind::OutOfBounds { access, space: Space::Global, address, bytes })
                }
                Refusal::Unsupported(name) => Box::new(Trap::Unsupported { lane, name }),
            })?;
            self.regs.scratch.results.iter_mut().zip(words).for_each(|(row, word)| row.set_lane(lane, word));
        }
        self.regs.commit_all(&step.dst);
        Ok(())
    }
}
