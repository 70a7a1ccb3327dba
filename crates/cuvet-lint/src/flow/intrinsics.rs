//! What the toolkit's device functions do.

use super::{Interpreter, Kind, Reach, Term, Traits, WARP, What};
use crate::tree::{Builtin, Expr, ExprKind, Function, Operator};

impl<'t> Interpreter<'t> {
    /// The thread's number in its block.
    fn rank(&mut self) -> Term {
        let used_y = self.geometry.as_ref().is_some_and(|geometry| geometry.uses_thread_y);
        let rank = (0..3).rev().fold(Term::constant(0), |rank, axis| {
            let before = Term::binary(Operator::Multiply, rank, self.builtin(Builtin::BlockDim, axis));
            Term::binary(Operator::Add, before, self.builtin(Builtin::ThreadIdx, axis))
        });
        self.geometry.iter_mut().for_each(|geometry| geometry.uses_thread_y = used_y);
        rank
    }

    fn block_size(&mut self) -> Term {
        (0..3).fold(Term::constant(1), |size, axis| {
            Term::binary(Operator::Multiply, size, self.builtin(Builtin::BlockDim, axis))
        })
    }

    pub(super) fn lane(&mut self) -> Term {
        Term::binary(Operator::Remainder, self.rank(), Term::constant(WARP as i128))
    }

    /// A value on which the threads of one warp agree.
    fn per_warp(&mut self) -> Term {
        let warp = Term::binary(Operator::Divide, self.rank(), Term::constant(WARP as i128));
        Term::lookup(self.unknown(Traits::NONE), warp)
    }

    /// `None` for a function of which nothing is known.
    pub(super) fn intrinsic(&mut self, callee: &Function, values: &[Term], whole: &'t Expr) -> Option<Term> {
        let name = callee.name.as_str();
        let ExprKind::Call(call) = &whole.kind else { return None };
        let group =
            call.object.iter().chain(&call.arguments).next().map(|group| group.without_casts().ty.name.as_str());
        let is_block = group.or(Some(&callee.owner)) == Some("thread_block");
        let is_of_groups = callee.namespace.starts_with("cooperative_groups");
        let is_collective =
            callee.namespace.starts_with("cub") && callee.owner.starts_with("Block") && callee.name != callee.owner;
        let reach = match name {
            "__syncthreads" | "__syncthreads_and" | "__syncthreads_or" | "__syncthreads_count" => Some(Reach::Block),
            "sync" if is_of_groups && is_block => Some(Reach::Block),
            "sync" if is_of_groups && group == Some("grid_group") => Some(Reach::Collective),
            "__syncwarp" => Some(Reach::Warp),
            _ if is_collective && (callee.owner.contains("Reduce") || callee.owner.contains("Scan")) => {
                Some(Reach::Collective)
            }
            _ if is_collective
                || ["sync", "wait", "barrier", "arrive"]
                    .iter()
                    .any(|word| name.contains(word) && !name.starts_with("__shfl")) =>
            {
                Some(Reach::Unknown)
            }
            _ => None,
        };
        if let Some(reach) = reach {
            self.record(What::Barrier(reach), whole.span);
        }
        Some(match (name, values) {
            _ if name.starts_with("__syncthreads") => self.unknown(Traits::NONE),
            ("thread_rank", _) if is_block => self.rank(),
            ("thread_index", _) if is_block => Term::record(
                (0..3).map(|axis| (axis as i64 * 4, self.builtin(Builtin::ThreadIdx, axis))).collect(),
                Term::constant(0),
            ),
            ("thread_rank", _) if group.or(Some(&callee.owner)) == Some("grid_group") => {
                let block = self.builtin(Builtin::BlockIdx, 0);
                Term::binary(Operator::Add, Term::binary(Operator::Multiply, block, self.block_size()), self.rank())
            }
            ("size" | "num_threads", _) if is_block => self.block_size(),
            ("this_thread_block" | "sync", _) if is_of_groups => self.unknown(Traits::NONE),
            ("__activemask", _) => self.unknown(Traits::ACTIVE_MASK | Traits::EXCHANGED | Traits::THREAD),
            ("__ballot_sync" | "__match_any_sync", [mask, ..]) if mask.has(Traits::ACTIVE_MASK) => {
                self.unknown(mask.traits())
            }
            // Warps that read the same memory, as in the last step of a reduction, agree.
            ("__ballot_sync" | "__any_sync" | "__all_sync" | "__shfl_sync", [_, value, ..])
                if value.varies() && value.has(Traits::MEMORY | Traits::EXCHANGED) =>
            {
                self.unknown(Traits::THREAD | Traits::EXCHANGED)
            }
            ("__ballot_sync" | "__any_sync" | "__all_sync", _) => self.per_warp(),
            ("__shfl_sync", [_, value, source, ..]) if !source.varies() && !value.has(Traits::EXCHANGED) => {
                if value.varies() { self.per_warp() } else { value.clone() }
            }
            _ if name.ends_with("_sync") && callee.namespace.is_empty() => {
                self.unknown(Traits::THREAD | Traits::EXCHANGED)
            }
            _ if name.starts_with("atomic") && callee.namespace.is_empty() => {
                Term::lookup(self.unknown(Traits::NONE), self.rank())
            }
            ("__ldg" | "__ldca" | "__ldcg" | "__ldcs", [address]) => self.load(address, &whole.ty, whole.span),
            (_, [address]) if name.starts_with("__cvta_") => address.clone(),
            ("__mul24" | "__umul24", [left, right]) => Term::binary(Operator::Multiply, left.clone(), right.clone()),
            // A function of numbers alone gives the same for the same arguments.
            (_, [first, rest @ ..])
                if callee.owner.is_empty()
                    && callee.parameter_types.iter().all(|ty| ty.target().is_none() && !ty.is_record()) =>
            {
                let key = rest
                    .iter()
                    .fold(first.clone(), |key, next| Term::binary(Operator::Add, key.times(4099), next.clone()));
                let traits = if key.varies() { Traits::NONE } else { Traits::UNFOLLOWED };
                Term::lookup(Term::new(Kind::Unknown, name, traits), key)
            }
            _ => return None,
        })
    }
}
