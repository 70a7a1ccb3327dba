//! The results of large products, for programs that compute the same one many times, as a benchmark does.
//!
//! A product is not computed again if its description is that of an earlier one and the bytes that it read have the
//! same 128-bit digest. Its bounds are checked and its accesses reported as before, so the findings are the same.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::device::{Device, Done, Record};

/// A smaller product takes about as long as its record.
pub(crate) const FEWEST_MULTIPLICATIONS: usize = 1 << 22;
const MAX_ENTRIES: usize = 32;
const MAX_BYTES: usize = 512 << 20;

/// The entry that was used last comes last.
#[derive(Default)]
pub(crate) struct Repeats(Mutex<Vec<Entry>>);

struct Entry {
    description: Arc<dyn Any + Send + Sync>,
    /// How often it has been computed.
    runs: usize,
    record: Option<Record>,
}

impl Repeats {
    /// What `body` does must depend on nothing but the description and the device's memory.
    pub(crate) fn run<D: Any + Send + Sync + PartialEq>(
        &self,
        device: &mut Device,
        description: &Arc<D>,
        body: impl FnOnce(&mut Device) -> Done,
    ) -> Done {
        let mut entry = self.take(description);
        let ending = match entry.record.as_ref().filter(|record| device.is_as_recorded(record)) {
            Some(record) => device.repeat(record),
            None => {
                (entry.runs, entry.record) = (entry.runs + 1, None);
                // A training loop has new inputs each time, and soon stops paying for records.
                match entry.runs > 1 && entry.runs.is_power_of_two() {
                    true => device.record(body).map(|record| entry.record = Some(record)),
                    false => body(device),
                }
            }
        };
        self.keep(entry);
        ending
    }

    fn take<D: Any + Send + Sync + PartialEq>(&self, description: &Arc<D>) -> Entry {
        let entries = &mut *self.0.lock();
        match entries.iter().position(|entry| entry.description.downcast_ref() == Some(&**description)) {
            Some(index) => entries.remove(index),
            None => Entry { description: description.clone(), runs: 0, record: None },
        }
    }

    fn keep(&self, entry: Entry) {
        let entries = &mut *self.0.lock();
        entries.push(entry);
        let bytes = |entries: &[Entry]| entries.iter().flat_map(|entry| &entry.record).map(Record::size).sum::<usize>();
        while entries.len() > MAX_ENTRIES || entries.len() > 1 && bytes(entries) > MAX_BYTES {
            entries.remove(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use cuvet_device::memory::{Memory, Reach};
    use cuvet_ir::address_map::DEVICE;

    use super::*;
    use crate::Task;
    use crate::operand::Operand;
    use crate::types::Type;

    #[test]
    fn work_is_repeated_only_while_its_inputs_are_the_same() {
        let memory = Memory::new();
        let [input, output] = [DEVICE.start, DEVICE.start + (1 << 32)];
        for address in [input, output] {
            memory.allocate_at(address, 8, Reach::Peers).unwrap();
        }
        let (repeats, description, runs) = (Repeats::default(), Arc::new("twice"), Arc::new(AtomicUsize::new(0)));
        let counter = runs.clone();
        let task = Task::new(move |device| {
            repeats.run(device, &description, |device| {
                counter.fetch_add(1, Ordering::Relaxed);
                let value = device.load::<f64>(&Operand::array("x", Type::F64, input, 1))?[0];
                device.store(&Operand::array("y", Type::F64, output, 1), &[2.0 * value])
            })
        });
        for (value, expected_runs) in [(1.0, 1), (1.0, 2), (1.0, 2), (1.0, 2), (5.0, 3), (5.0, 4), (5.0, 4)] {
            memory.write(input, &f64::to_le_bytes(value)).unwrap();
            memory.write(output, &[0; 8]).unwrap();
            let (accesses, ending) = task.run(&memory, 1);
            let mut result = [0; 8];
            memory.read(output, &mut result).unwrap();
            assert!(ending.is_ok());
            assert_eq!((f64::from_le_bytes(result), accesses.len()), (2.0 * value, 2));
            assert_eq!(runs.load(Ordering::Relaxed), expected_runs);
        }
    }
}
