//! What textures make of unwritten texels. A surface's access is an ordinary load or store.

use cuvet_engine::Mask;
use cuvet_ir::texture::{Request, Texture, TextureOp};
use cuvet_ir::{Access, Space};

use super::{CLEAN, Meta, Step};

impl Step<'_, '_, '_, '_> {
    pub(super) fn texture(&mut self, op: TextureOp) {
        let (instr, lanes, context) = (self.cx.instr(), self.cx.lanes(), self.initcheck.context);
        let operands: Vec<_> = instr.src.iter().flat_map(|&src| self.read(src, lanes)).collect();
        instr.dst.iter().for_each(|&reg| self.write(reg, lanes, CLEAN));
        for lane in lanes.iter().filter(|_| self.initcheck.follows_global) {
            let request = Request::from_words(std::array::from_fn(|word| self.cx.source(word, lane)));
            let Some(texture) = context.launch.textures.get(&request.handle.into()) else { break };
            self.sample(op, texture, request, lane);
        }
        for (lanes, meta) in operands.into_iter().filter(|part| part.1.uninitialized != 0) {
            let result = Meta { uninitialized: u32::MAX, origin: meta.origin, is_computed: true, ..CLEAN };
            instr.dst.iter().for_each(|&reg| self.write(reg, lanes, result));
        }
    }

    /// A channel of the result is unwritten if it changes when the unwritten bits go from zeros to ones.
    fn sample(&mut self, op: TextureOp, texture: &Texture, request: Request<u32>, lane: usize) {
        let sampler = &texture.sampler;
        let filters = (sampler.linear || sampler.linear_between_levels)
            && !matches!(op, TextureOp::Fetch(_) | TextureOp::Gather(..));
        let (is_computed, mut cause) = (filters || sampler.normalized_values, None);
        let with_ones = op.evaluate(texture, request, |address, bytes: u8| {
            let mut texel = [0; 4];
            for (bits, offset) in texel.iter_mut().zip((0..u64::from(bytes)).step_by(4)) {
                let meta = self.loaded(address + offset, Mask::only(lane), &Access::new(Space::Global, bytes, 0))[0].1;
                cause = cause.or(Some(meta).filter(|meta| meta.uninitialized != 0));
                // A filter would flush a float of which only the low bytes are set.
                let is_whole = is_computed && meta.uninitialized != 0 && texture.format.bits == 32;
                *bits = if is_whole { u32::MAX } else { meta.uninitialized };
            }
            Some(texel)
        });
        let (Some(cause), Ok(with_ones)) = (cause, with_ones) else { return };
        let Ok(with_zeros) = op.evaluate(texture, request, |_, _| Some([0; 4])) else { return };
        for (channel, &reg) in self.cx.instr().dst.iter().enumerate() {
            let changed = with_ones[channel] ^ with_zeros[channel];
            if changed != 0 {
                let uninitialized = if is_computed { u32::MAX } else { changed };
                self.write(reg, Mask::only(lane), Meta { uninitialized, is_computed, ..cause });
            }
        }
    }
}
