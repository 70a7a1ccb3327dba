//! How the runs of an affine address lie among themselves. That follows from its strides, of which a kernel has few.

use crate::lanes::{Affine, Layout, MAX_RUNS};

const CACHED: usize = 8;

pub(crate) struct Pattern {
    stride: [u32; 3],
    /// From the address's base to its least value, wrapping.
    pub(crate) to_least: u32,
    /// From the least to the greatest.
    pub(crate) width: u32,
    /// From the least to each run's first lane.
    pub(crate) starts: [u32; MAX_RUNS],
}

/// The patterns that one group met last.
#[derive(Default)]
pub(crate) struct Patterns {
    cached: Vec<Pattern>,
    next_victim: usize,
}

impl Patterns {
    /// `None` if the addresses lie too far apart.
    #[inline(always)]
    pub(crate) fn of(&mut self, stride: [u32; 3], layout: &Layout) -> Option<&Pattern> {
        // Whole arrays would go through the stack, and that load would wait for every store before it.
        let [x, y, z] = stride;
        for (index, &Pattern { stride: [a, b, c], .. }) in self.cached.iter().enumerate() {
            if (a ^ x) | (b ^ y) | (c ^ z) == 0 {
                return self.cached.get(index);
            }
        }
        self.add(x, y, z, layout)
    }

    #[cold]
    fn add(&mut self, x: u32, y: u32, z: u32, layout: &Layout) -> Option<&Pattern> {
        const MIDDLE: u32 = 1 << 31;
        let stride = [x, y, z];
        let (least, greatest) = Affine { base: MIDDLE, stride }.bounds(false, layout)?;
        let to_least = (least as u32).wrapping_sub(MIDDLE);
        let starts = layout.at_runs(Affine { base: to_least.wrapping_neg(), stride });
        let pattern = Pattern { stride, to_least, width: (greatest - least) as u32, starts };
        if self.cached.len() < CACHED {
            self.cached.push(pattern);
            return self.cached.last();
        }
        self.next_victim = (self.next_victim + 1) % CACHED;
        self.cached[self.next_victim] = pattern;
        self.cached.get(self.next_victim)
    }
}
