//! Replays of launches that something else writes to as they run.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cuvet_device::memory::{Kind, Overlay, RecordingScope, Snapshot, View};
use cuvet_engine::{InstrContext, Kernel, Observer, Schedule};
use cuvet_ir::pure::IntOp;
use cuvet_ir::{Access, Dim3, Function, Instr, Op, Order, Space};

use crate::support::{Asm, Device, kernel, schedules};

const FLAG: u32 = 0;
const DATA: u32 = 1;
const ANSWER: u32 = 2;
const SCOPE: RecordingScope = RecordingScope { covers_device_memory: false, accesses: 1000, bytes: 1 << 20 };

/// Stands for the host. Before every hundredth poll it sends the next of 10, 20, 30 and so on.
struct Host<'a> {
    device: &'a Device,
    polls: AtomicU32,
}

impl Observer for Host<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        matches!(instr.op, Op::Load(Access { order: Order::Volatile, .. }))
    }

    fn before(&self, _: &mut InstrContext<'_, '_>) {
        let polls = self.polls.fetch_add(1, Relaxed) + 1;
        for (word, value) in [(DATA, polls / 10), (FLAG, 1)].into_iter().filter(|_| polls.is_multiple_of(100)) {
            self.device.memory.write(self.device.buffer + 4 * u64::from(word), &value.to_le_bytes()).unwrap();
        }
    }
}

fn pinned() -> Device {
    Device::with(Dim3::ONE, Dim3::ONE, 16, Kind::Pinned)
}

fn record<'a>(device: &'a Device, kernel: &Kernel) -> Snapshot<'a> {
    let (snapshot, host) = (Snapshot::with_recording(&device.memory, SCOPE), Host { device, polls: 0.into() });
    let outcome = kernel.run(&device.launch(), View::Recorded(&snapshot), &Schedule::default(), Some(&host));
    assert_eq!(outcome.unwrap().failure, None);
    snapshot.finish_recording();
    snapshot
}

fn replay<'a>(device: &Device, snapshot: &'a Snapshot<'a>, kernel: &Kernel, schedule: Schedule) -> Overlay<'a> {
    let (overlay, schedule) = (Overlay::new(snapshot), Schedule { spin_limit: Some(10_000), ..schedule });
    assert_eq!(kernel.run(&device.launch(), View::Overlay(&overlay), &schedule, None).unwrap().failure, None);
    overlay
}

/// Answers three requests with the data, or with `least` if that is more.
fn server(least: u32) -> Kernel {
    kernel(|asm| {
        asm.repeat(3, |asm| {
            asm.await_flag(FLAG, |_| {});
            let address = asm.word(DATA);
            let [data] = asm.results(Op::Load(Access::new(Space::Global, 4, 0)), address);
            let is_small = asm.value(IntOp::LessUnsigned, (data, least));
            asm.when(is_small, true, |asm| asm.set(data, IntOp::Move, least));
            asm.store(ANSWER, data);
            asm.store(FLAG, 0);
        });
    })
}

#[test]
fn a_replay_gets_each_request_with_its_data() {
    let (device, kernel) = (pinned(), server(0));
    let snapshot = record(&device, &kernel);
    // The host is free to reuse the mailbox before the replay.
    device.memory.fill(device.buffer, 16, 9).unwrap();
    for schedule in schedules() {
        let overlay = replay(&device, &snapshot, &kernel, schedule);
        assert_eq!(device.words(View::Overlay(&overlay))[..3], [0, 30, 30]);
        assert_eq!(View::Recorded(&snapshot).differences(View::Overlay(&overlay)), []);
    }
}

#[test]
fn a_wrong_answer_differs_though_a_right_one_overwrites_it() {
    let device = pinned();
    let snapshot = record(&device, &server(0));
    let overlay = replay(&device, &snapshot, &server(11), Schedule::default());
    assert_eq!(device.words(View::Overlay(&overlay)), device.words(View::Recorded(&snapshot)));
    let answer = device.buffer + 4 * u64::from(ANSWER);
    let differences = View::Recorded(&snapshot).differences(View::Overlay(&overlay));
    assert_eq!(differences.into_iter().flatten().collect::<Vec<_>>(), [answer]);
}

#[test]
fn work_goes_on_until_the_poll_that_saw_the_stop_flag() {
    let kernel = kernel(|asm: &mut Asm| {
        let turns = asm.value(IntOp::Move, 0);
        asm.await_flag(FLAG, |asm| asm.set(turns, IntOp::Add, (turns, 1)));
        asm.store(ANSWER, turns);
    });
    let device = pinned();
    let snapshot = record(&device, &kernel);
    let run = |external_delay| {
        let overlay = replay(&device, &snapshot, &kernel, Schedule { external_delay, ..Schedule::default() });
        (device.words(View::Overlay(&overlay))[ANSWER as usize], overlay.timing())
    };
    let (on_time, late) = (run(0), run(1));
    assert_eq!(on_time.0, 100);
    assert!(late.0 > 100 && late.1 != on_time.1, "{late:?}");
}

#[test]
fn what_others_write_beside_a_launchs_result_is_no_difference() {
    let (device, kernel) = (pinned(), kernel(|asm| asm.store(ANSWER, 1)));
    let snapshot = record(&device, &kernel);
    device.memory.fill(device.buffer, 16, 9).unwrap();
    let overlay = replay(&device, &snapshot, &kernel, Schedule::default());
    assert_eq!(View::Recorded(&snapshot).differences(View::Overlay(&overlay)), []);
}
