//! Memoizes what a [`Segment`] does to the shadow state.
//!
//! The first time, it is followed instruction by instruction, and what it read and wrote is kept. When lanes come to it
//! with the same frame and the same inputs, they get the same outputs at once. A run that met an unwritten value, or
//! lanes that differ, is not kept.

use cuvet_engine::CodePoint;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::segments::Segment;
use super::{Meta, Step};

/// A function may be called with pointers to many objects, and at many depths.
const MOST_KEPT: usize = 8;
/// A segment that has failed to repeat this much more often than it has repeated is given up.
const PATIENCE: i32 = 64;

#[derive(Default)]
struct Summary {
    /// The depth of the call, and the values of [`Segment::frame`].
    place: SmallVec<[u32; 4]>,
    inputs: SmallVec<[Meta; 4]>,
    outputs: SmallVec<[Meta; 4]>,
    /// Words of the stack, by index. One that no lane has written is `None`.
    loaded: SmallVec<[(usize, Option<Meta>); 4]>,
    stored: SmallVec<[(usize, Meta); 4]>,
}

#[derive(Default)]
struct Kept {
    summaries: Vec<Summary>,
    misses: i32,
}

#[derive(Default)]
pub(super) struct Summaries {
    /// By the segment's start.
    kept: FxHashMap<CodePoint, Kept>,
    /// The segment under way. Lanes do not stop within a basic block, so there is only one.
    recording: Option<(CodePoint, Summary)>,
}

impl Summaries {
    /// The segment under way has done something that depends on data.
    #[inline]
    pub(super) fn discard(&mut self) {
        self.recording = None;
    }
}

impl<'s> Step<'s, '_, '_, '_> {
    #[inline]
    fn segment_at(&self, point: CodePoint) -> Option<&'s Segment> {
        self.initcheck.segments[point.function.0 as usize][point.index as usize].as_deref()
    }

    /// True if a segment starts here, and has been dealt with whole.
    #[inline]
    pub(super) fn enter_segment(&mut self) -> bool {
        let (point, lanes, depth) = (self.cx.point(), self.cx.lanes(), self.cx.depth());
        let Some(segment) = self.segment_at(point) else { return false };
        let Summaries { kept, recording } = &mut self.launch.summaries;
        let (kept, group) = (kept.entry(point).or_default(), &mut *self.group);
        *recording = None;
        if kept.misses > PATIENCE {
            return false;
        }
        let (mut place, mut inputs) = (SmallVec::<[u32; 4]>::new(), SmallVec::<[Meta; 4]>::new());
        place.push(depth);
        for &(index, word) in &segment.frame {
            let Some(value) = self.cx.uniform_source_at(index, word) else { return false };
            place.push(value);
        }
        let registers = group.registers.get(depth as usize).map_or(&[][..], |registers| registers);
        for reg in &segment.inputs {
            match registers.get(reg.0 as usize).and_then(|register| register.common(lanes)) {
                Some(&meta) if meta.uninitialized == 0 => inputs.push(meta),
                _ => return false,
            }
        }
        let is_same = |summary: &&Summary| {
            summary.place.iter().eq(&place)
                && summary.inputs.iter().eq(&inputs)
                && summary.loaded.iter().all(|&(index, meta)| group.stack_word(index, lanes) == Some(meta))
        };
        let Some(summary) = kept.summaries.iter().find(is_same) else {
            kept.misses += 1;
            *recording = Some((point, Summary { place, inputs, ..Summary::default() }));
            return false;
        };
        for (&reg, &meta) in segment.outputs.iter().zip(&summary.outputs) {
            group.register(depth, reg).set(lanes, meta);
        }
        for &(index, meta) in &summary.stored {
            group.stack_word_mut(index).set(lanes, meta);
        }
        kept.misses = (kept.misses - 1).max(-PATIENCE);
        self.cx.skip_to(segment.end);
        true
    }

    /// To be called before a word of the stack is read, or written.
    #[inline]
    pub(super) fn record_stack(&mut self, index: usize, reads: bool, writes: bool) {
        let Some((_, summary)) = &mut self.launch.summaries.recording else { return };
        let is_stored = summary.stored.iter().any(|word| word.0 == index);
        if writes && !is_stored {
            summary.stored.push((index, super::CLEAN));
        }
        if reads && !is_stored && summary.loaded.iter().all(|word| word.0 != index) {
            match self.group.stack_word(index, self.cx.lanes()) {
                Some(meta) => summary.loaded.push((index, meta)),
                None => self.launch.summaries.discard(),
            }
        }
    }

    /// To be called after each instruction.
    #[inline]
    pub(super) fn leave_segment(&mut self) {
        let Some((start, _)) = self.launch.summaries.recording else { return };
        let Some(segment) = self.segment_at(start).filter(|segment| segment.last == self.cx.point().index) else { return };
        let finished = self.launch.summaries.recording.take().and_then(|(_, summary)| self.with_results(segment, summary));
        if let Some(summary) = finished {
            let summaries = &mut self.launch.summaries.kept.entry(start).or_default().summaries;
            summaries.truncate(MOST_KEPT - 1);
            summaries.insert(0, summary);
        }
    }

    fn with_results(&self, segment: &Segment, mut summary: Summary) -> Option<Summary> {
        summary.outputs = segment.outputs.iter().map(|&reg| self.common(reg.into())).collect::<Option<_>>()?;
        for (index, meta) in &mut summary.stored {
            *meta = self.group.stack_word(*index, self.cx.lanes())??;
        }
        Some(summary)
    }
}
