//! Suspects reads of unwritten texels. A texture whose texels are all written, as most are, costs nothing.

use std::sync::Arc;

use cuvet_engine::InstrContext;
use cuvet_ir::texture::{Level, Request, Texture, TextureOp};
use rustc_hash::FxHashMap;

use super::FastPass;
use crate::LaunchContext;
use crate::shadow::AllocationShadow;

/// By handle, with the allocations that hold their unwritten texels.
pub(super) type UnwrittenTextures = FxHashMap<u64, Vec<Arc<AllocationShadow>>>;

pub(super) fn unwritten_textures(context: &LaunchContext) -> UnwrittenTextures {
    let incomplete = |texture: &Texture, level: &Level| {
        let [width, height, depth] = level.size.map(u64::from);
        let mut rows = (0..height * depth).map(|row| level.address + row * level.pitch);
        let shadow = context.shadow.shadow_at(level.address).filter(|shadow| !shadow.is_all_written())?;
        rows.any(|row| !shadow.is_written(row..row + width * u64::from(texture.format.bytes()))).then_some(shadow)
    };
    let each = context.launch.textures.iter().map(|(&handle, texture)| {
        (handle, texture.levels.iter().filter_map(|level| incomplete(texture, level)).collect::<Vec<_>>())
    });
    each.filter(|(_, shadows)| !shadows.is_empty()).collect()
}

impl FastPass<'_> {
    pub(super) fn check_texels(&self, cx: &InstrContext, op: TextureOp) {
        for lane in cx.lanes().iter() {
            let handle = u64::from(cx.source(0, lane));
            let Some((shadows, texture)) = self.textures.get(&handle).zip(self.context.launch.textures.get(&handle))
            else {
                continue;
            };
            let request = Request::from_words(std::array::from_fn(|word| cx.source(word, lane)));
            // The engine reports a refusal.
            let _ = op.evaluate(texture, request, |address, bytes| {
                self.suspect_read(shadows.iter().any(|shadow| !shadow.is_written(address..address + u64::from(bytes))));
                Some([0; 4])
            });
        }
    }
}
