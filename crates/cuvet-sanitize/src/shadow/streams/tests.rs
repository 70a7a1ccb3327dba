use super::*;
use crate::shadow::{Phase, Values};

const DATA: u64 = 1 << 20;
const FLAG: u64 = 2 << 20;

#[derive(Default)]
struct Program {
    streams: Streams,
    issued: FxHashMap<u64, u64>,
}

fn access(allocation: u64, role: Role, offsets: Range<u64>) -> Access {
    Access::new(allocation, role, std::iter::once(allocation + offsets.start..allocation + offsets.end).collect())
}

fn write(offsets: Range<u64>) -> Access {
    access(DATA, Role::Write, offsets)
}

fn read(offsets: Range<u64>) -> Access {
    access(DATA, Role::Read, offsets)
}

fn fill(value: u8) -> Access {
    Access { values: Some(Values::Fill([value; 4])), ..write(0..64) }
}

impl Program {
    fn issue(&mut self, stream: u64, after: &[StreamPosition]) -> StreamPosition {
        let position = *self.issued.entry(stream).and_modify(|count| *count += 1).or_insert(1);
        let at = StreamPosition { stream, position };
        self.streams.issue(at, after.to_vec(), false);
        at
    }

    /// Gives how many races it is in.
    fn end_as(&mut self, at: StreamPosition, releases: bool, overlap: Overlap, accesses: Vec<Access>) -> usize {
        let (time, actor) = (self.streams.clocks.timestamp(at).unwrap(), Actor::Launch { releases });
        let operation = Operation { time, actor, call: CallSite::default(), name: format!("{at:?}"), lines: None };
        let races = self.streams.add(operation, accesses, Some(overlap));
        self.streams.finish(at);
        races.len()
    }

    fn end(&mut self, at: StreamPosition, accesses: Vec<Access>) -> usize {
        self.end_as(at, false, Overlap::default(), accesses)
    }

    fn run(&mut self, stream: u64, accesses: Vec<Access>) -> usize {
        let at = self.issue(stream, &[]);
        self.end(at, accesses)
    }

    fn host(&mut self, role: Role, offset: u64) -> usize {
        self.streams.host_access(DATA, DATA + offset..DATA + offset + 1, role, &CallSite::default()).len()
    }
}

#[test]
fn a_race_is_found_at_any_distance() {
    let mut program = Program::default();
    program.run(1, vec![write(0..4)]);
    for index in 1..5000 {
        assert_eq!(program.run(1 + index % 2, vec![write(4 * index..4 * index + 4)]), 0);
    }
    assert_eq!(program.run(2, vec![read(3..4)]), 1);
}

#[test]
fn an_event_orders_only_what_precedes_it() {
    let mut program = Program::default();
    let recorded = program.issue(1, &[]);
    program.end(recorded, vec![write(0..4)]);
    program.run(1, vec![write(4..8)]);
    let relay = program.issue(2, &[recorded]);
    program.end(relay, Vec::new());
    let reader = program.issue(3, &[relay]);
    assert_eq!(program.end(reader, vec![read(0..4)]), 0);
    assert_eq!(program.run(3, vec![read(4..8)]), 1);
}

#[test]
fn races_that_one_wait_would_end_are_one() {
    let mut program = Program::default();
    program.run(1, vec![write(0..4)]);
    program.run(1, vec![write(4..8)]);
    assert_eq!(program.run(2, vec![read(0..8)]), 1);
    assert_eq!(program.run(2, vec![read(4..8)]), 0);
    assert_eq!(program.run(3, vec![read(4..8)]), 1);
}

#[test]
fn a_wait_does_not_order_what_was_issued_before_it() {
    let mut program = Program::default();
    let (first, slow) = (program.issue(1, &[]), program.issue(2, &[]));
    program.end(first, vec![write(0..4)]);
    program.streams.wait(&[first]);
    assert_eq!(program.run(3, vec![read(0..4)]), 0);
    assert_eq!(program.end(slow, vec![read(0..4)]), 1);
}

#[test]
fn a_launch_runs_alone_only_if_the_host_is_blocked_on_it_and_all_else_precedes_it() {
    let is_alone = |before: fn(&mut Program), after: fn(&mut Program), is_awaited: bool| {
        let mut program = Program::default();
        before(&mut program);
        let at = program.issue(1, &[]);
        after(&mut program);
        program.streams.awaiting.extend(is_awaited.then_some(at));
        program.streams.runs_alone(at)
    };
    let nothing: fn(&mut Program) = |_| {};
    let other_stream: fn(&mut Program) = |program| _ = program.run(2, Vec::new());
    let wait_for_other: fn(&mut Program) = |program| program.streams.wait(&[StreamPosition { stream: 2, position: 1 }]);
    let early_start: fn(&mut Program) =
        |program| program.streams.issue(StreamPosition { stream: 1, position: 2 }, Vec::new(), true);
    assert!(is_alone(nothing, |program| _ = program.issue(1, &[]), true));
    assert!(!is_alone(nothing, nothing, false));
    assert!(!is_alone(other_stream, nothing, true) && !is_alone(nothing, other_stream, true));
    assert!(!is_alone(other_stream, wait_for_other, true));
    assert!(!is_alone(nothing, |program| _ = program.host(Role::Read, 0), true));
    assert!(!is_alone(nothing, early_start, true));
}

#[test]
fn writes_of_one_value_do_not_race_nor_does_a_read_after_one_of_them() {
    let mut program = Program::default();
    assert_eq!(program.run(1, vec![fill(7)]) + program.run(2, vec![fill(7)]), 0);
    assert_eq!(program.run(2, vec![read(0..8)]), 0);
    assert_eq!(program.run(3, vec![read(0..8)]), 2);
    assert!(program.run(4, vec![fill(8)]) > 0);
}

#[test]
fn a_counter_orders_nothing_and_a_flag_orders_only_with_a_fence() {
    for (writer, reader, releases, races) in [
        (Role::Update, Role::Update, true, 1),
        (Role::Signal, Role::Poll, false, 1),
        (Role::Signal, Role::Poll, true, 0),
    ] {
        let mut program = Program::default();
        let at = program.issue(1, &[]);
        program.end_as(at, releases, Overlap::default(), vec![write(0..4), access(FLAG, writer, 0..4)]);
        assert_eq!(program.run(2, vec![read(0..4), access(FLAG, reader, 0..4)]), races);
    }
}

#[test]
fn the_host_races_whether_or_not_the_launch_has_ended() {
    let mut program = Program::default();
    let at = program.issue(1, &[]);
    assert!(program.streams.unclaimed(DATA, DATA + 100, Role::Read).is_empty());
    assert_eq!(program.host(Role::Write, 100) + program.host(Role::Read, 2), 0);
    assert_eq!(program.end(at, vec![write(0..4), read(8..12)]), 1);
    assert_eq!(program.streams.unclaimed(DATA, DATA + 5, Role::Write), DATA + 4..DATA + 8);
    assert_eq!(program.streams.unclaimed(DATA, DATA + 5, Role::Read), DATA + 4..u64::MAX);
    program.run(2, vec![write(20..24)]);
    program.streams.wait(&[at]);
    assert_eq!((program.host(Role::Read, 2), program.host(Role::Read, 20)), (0, 1));
}

#[test]
fn a_host_function_orders_both_ways() {
    let mut program = Program::default();
    program.run(1, vec![write(0..4)]);
    let (function, next) = (program.issue(1, &[]), program.issue(1, &[]));
    let other = program.issue(2, &[next]);
    program.streams.start_host_function(function);
    assert_eq!(program.streams.unclaimed(DATA, DATA, Role::Write), 0..u64::MAX);
    assert_eq!(program.host(Role::Write, 0), 0);
    program.streams.finish(function);
    assert_eq!(program.end(next, vec![read(0..4)]) + program.end(other, vec![read(0..4)]), 0);
}

#[test]
fn a_dependent_launch_overlaps_all_that_have_triggered_without_waiting() {
    let early = || Access { phase: Phase { is_before_wait: true, is_after_trigger: false }, ..read(0..4) };
    for (triggers_before_wait, last, races) in [(true, early(), 1), (true, read(0..4), 0), (false, early(), 0)] {
        let mut program = Program::default();
        let launches = [(); 3].map(|()| program.issue(1, &[]));
        let overlap = Overlap { may_start_early: true, triggers_before_wait };
        program.end(launches[0], vec![write(0..4)]);
        program.end_as(launches[1], false, overlap, Vec::new());
        assert_eq!(program.end_as(launches[2], false, overlap, vec![last]), races);
    }
}
