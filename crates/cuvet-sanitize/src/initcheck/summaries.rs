//! Memoizes what a [`Segment`] does to the shadow state.
//!
//! The first time, it is followed instruction by instruction, and what it read and wrote is kept. When lanes come to it
//! with the same frame and the same inputs, they get the same outputs at once. A run that met an unwritten value, or
//! lanes that differ, is not kept.

use cuvet_engine::CodePoint;
use smallvec::SmallVec;

use super::segments::Segment;
use super::{Meta, Step, grown_to};

/// A function may be called with pointers to many objects, and at many depths.
const MOST_KEPT: usize = 8;
/// A segment that has failed to repeat this much more often than it has repeated is given up.
const PATIENCE: i32 = 64;

#[derive(Default)]
struct Summary {
    /// Of the call.
    depth: u32,
    /// The values of [`Segment::frame`].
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
    /// By the segment's number.
    kept: Vec<Kept>,
    /// The segment under way. Lanes do not stop within a basic block, so there is only one.
    recording: Option<(CodePoint, Box<Summary>)>,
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
        let (kept, group) = (grown_to(kept, segment.number), &mut *self.group);
        *recording = None;
        if kept.misses > PATIENCE {
            return false;
        }
        let registers = group.registers.get(depth as usize).map_or(&[][..], |registers| registers);
        let place = || segment.frame.iter().map(|&(index, word)| self.cx.uniform_source_at(index, word));
        let inputs = || segment.inputs.iter().map(|reg| registers.get(reg.0 as usize)?.common(lanes));
        let is_same = |summary: &&Summary| {
            summary.depth == depth
                && place().zip(&summary.place).all(|(now, &then)| now == Some(then))
                && inputs().zip(&summary.inputs).all(|(now, then)| now == Some(then))
                && summary.loaded.iter().all(|&(index, meta)| group.stack_word(index, lanes) == Some(meta))
        };
        let Some(summary) = kept.summaries.iter().find(is_same) else {
            let written = inputs().map(|meta| meta.copied().filter(|meta| meta.uninitialized == 0));
            let start = place().collect::<Option<_>>().zip(written.collect::<Option<_>>());
            *recording =
                start.map(|(place, inputs)| (point, Box::new(Summary { depth, place, inputs, ..Summary::default() })));
            kept.misses += i32::from(recording.is_some());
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
        let Some(segment) = self.segment_at(start).filter(|segment| segment.last == self.cx.point().index) else {
            return;
        };
        let finished =
            self.launch.summaries.recording.take().and_then(|(_, summary)| self.with_results(segment, *summary));
        if let Some(summary) = finished {
            let summaries = &mut self.launch.summaries.kept[segment.number].summaries;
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
