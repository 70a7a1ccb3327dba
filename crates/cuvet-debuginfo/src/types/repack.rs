//! Moves a launch's arguments to where another compiler expects them. Each orders a lambda's captures in its own way.

use cuvet_ptx::Kernel;

use super::Types;
use crate::may_take_closures;
use crate::{Undescribed, undescribed};

pub struct Repack {
    /// From, to and how many, in bits.
    moves: Vec<[usize; 3]>,
    bytes: usize,
}

impl Repack {
    /// Each side is a kernel with the types of its build.
    pub fn new((from, ours): (&Kernel, &Types), (to, theirs): (&Kernel, &Types)) -> Result<Repack, Undescribed> {
        let described = ours.parameters_of(&from.name).zip(theirs.parameters_of(&to.name));
        let count = from.parameters.len();
        let (our_parameters, their_parameters) = described
            .filter(|(ours, theirs)| [ours.len(), theirs.len(), to.parameters.len()] == [count; 3])
            .ok_or_else(|| undescribed("the kernel's parameters are not described"))?;
        let (mut moves, mut has_closure) = (Vec::new(), false);
        for index in 0..count {
            let (source, target) = (ours.flatten(our_parameters[index].of), theirs.flatten(their_parameters[index].of));
            let (from, to) = (&from.parameters[index], &to.parameters[index]);
            has_closure |= source.has_closure;
            if !source.is_whole || !target.is_whole {
                return Err(undescribed("a parameter's type is described only in part"));
            }
            for (field, own) in target.pair_with(&source) {
                let fits = |own: &&super::fields::Field| {
                    (own.width, own.count) == (field.width, field.count)
                        && own.end() <= 8 * u64::from(from.size)
                        && field.end() <= 8 * u64::from(to.size)
                };
                let own =
                    own.filter(fits).ok_or_else(|| undescribed(format!("the two disagree on `{}`", field.path)))?;
                let pointees = own.pointee.zip(field.pointee).map(|(a, b)| (ours.flatten(a), theirs.flatten(b)));
                if pointees.is_some_and(|(ours, theirs)| ours.is_whole && theirs.is_whole && !theirs.agrees_with(&ours))
                {
                    return Err(undescribed(format!("the two disagree on what `{}` points to", field.path)));
                }
                let (from, to) = (8 * u64::from(from.offset) + own.offset, 8 * u64::from(to.offset) + field.offset);
                moves.push([from, to, field.end() - field.offset].map(|bits| bits as usize));
            }
        }
        if !has_closure && may_take_closures(&from.name) {
            return Err(undescribed("the lambda reaches the kernel through memory"));
        }
        Ok(Repack { moves, bytes: to.parameter_bytes as usize })
    }

    pub fn apply(&self, parameters: &[u8]) -> Vec<u8> {
        let mut packed = vec![0; self.bytes];
        for (from, to) in self.moves.iter().flat_map(|&[from, to, bits]| (from..from + bits).zip(to..)) {
            packed[to / 8] |= (parameters.get(from / 8).unwrap_or(&0) >> (from % 8) & 1) << (to % 8);
        }
        packed
    }
}
