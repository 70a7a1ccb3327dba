//! Notices that a launch has come back to an earlier state, and so will do nothing new until something else writes.
//!
//! This is Brent's cycle detection, on a digest of the state after each round. The digest leaves shared memory out.

#[derive(Default)]
pub(super) struct Cycle {
    landmark: Option<u64>,
    rounds: u64,
    /// How often the landmark has come round.
    laps: u32,
}

impl Cycle {
    /// Takes the next state, and gives how many times the launch has been round its cycle.
    pub(super) fn laps(&mut self, state: u64) -> u32 {
        /// The landmark moves at least this often, so that a wait after long work is soon noticed.
        const LONGEST_CYCLE: u64 = 1 << 12;
        if self.landmark == Some(state) {
            (self.rounds, self.laps) = (1, self.laps + 1);
            return self.laps;
        }
        self.rounds += 1;
        if self.rounds.is_power_of_two() && (self.laps == 0 || self.rounds >= LONGEST_CYCLE)
            || self.rounds.is_multiple_of(LONGEST_CYCLE)
        {
            (self.landmark, self.laps) = (Some(state), 0);
        }
        0
    }
}
