//! Operations whose results depend on their own thread's operands alone.
//!
//! Each family's file declares its operations with `operations!`: a name, modifiers in square brackets, typed
//! operands, and the meaning. Nothing else is needed for the engine to run one. A meaning is total: it is also
//! evaluated on whatever idle lanes hold. Write the common ones without branches or calls, so that they vectorise.
//!
//! Those in a family's `over D` part are written over a [`Domain`], so the prover reads the meaning that the engine
//! runs. To the prover, the others are uninterpreted functions.
//!
//! `specialized/` has quicker code for the usual modifiers of some, which a test holds against their meanings.

pub use domain::{Bits, Domain};
pub use specialized::{flushing_sum, sum};
use words::Words;

/// The most words that an operation reads or writes.
pub const MAX_WORDS: usize = 12;

/// Receives an operation as a function from `N` words to `M` words. The one result of a test is 0 or 1.
pub trait Visitor {
    type Output;

    fn visit<const N: usize, const M: usize, const IS_TEST: bool>(
        self,
        meaning: impl Fn([u32; N]) -> [u32; M] + Copy + Send + Sync + 'static,
    ) -> Self::Output;
}

macro_rules! operations {
    ($(#[$doc:meta])* $family:ident; $(
        $(#[$meta:meta])*
        $name:ident $([$($modifier:ident: $modifier_type:ty),+])? ($($operand:ident: $type:ty),+) -> $result:ty
        $meaning:block
    )+ $(; over $domain:ident $(
        $(#[$open_meta:meta])*
        $open:ident $([$($open_modifier:ident: $open_modifier_type:ty),+])? ($($input:ident: $input_type:ident),+)
        -> ($($output:ident: $output_type:ident),+) $open_meaning:block
    )+)?) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $family {
            $($(#[$meta])* $name $(($($modifier_type),+))?,)+
            $($($(#[$open_meta])* $open $(($($open_modifier_type),+))?,)+)?
        }

        $($(
            #[allow(non_snake_case)]
            #[inline(always)]
            fn $open<$domain: super::Domain>(
                $($($open_modifier: $open_modifier_type,)+)?
                mut next: impl FnMut() -> $domain::Word,
                mut put: impl FnMut($domain::Word),
            ) {
                $(let $input: $domain::$input_type = layout!($domain read $input_type, next);)+
                #[allow(unused_parens)]
                let ($($output),+): ($($domain::$output_type),+) = $open_meaning;
                $(layout!($domain write $output_type, $output, put);)+
            }
        )+)?

        impl $family {
            #[allow(unused_variables, unreachable_code)]
            pub(super) fn apply<In: super::Domain>(self, next: impl FnMut() -> In::Word, put: impl FnMut(In::Word)) -> bool {
                match self {
                    $($(Self::$open $(($($open_modifier),+))? => $open::<In>($($($open_modifier,)+)? next, put),)+)?
                    _ => return false,
                }
                true
            }

            #[inline]
            pub(super) fn accept<V: super::Visitor>(self, visitor: V) -> V::Output {
                use super::Words;
                match self {$(
                    Self::$name $(($($modifier),+))? => {
                        #[inline(always)]
                        fn meaning($($($modifier: $modifier_type,)+)? $($operand: $type),+) -> $result $meaning
                        const N: usize = 0 $(+ <$type as Words>::COUNT)+;
                        const M: usize = <$result as Words>::COUNT;
                        visitor.visit::<N, M, { <$result as Words>::IS_TRUTH }>(#[inline(always)] move |inputs| {
                            let ($($operand,)+) = <($($type,)+)>::read(&inputs);
                            let mut outputs = [0; M];
                            meaning($($($modifier,)+)? $($operand),+).write(&mut outputs);
                            outputs
                        })
                    }
                )+ $($(
                    Self::$open $(($($open_modifier),+))? => {
                        const N: usize = 0 $(+ layout!(words $input_type))+;
                        const M: usize = 0 $(+ layout!(words $output_type))+;
                        visitor.visit::<N, M, { layout!(is_test $($output_type)+) }>(#[inline(always)] move |inputs| {
                            let (mut outputs, mut read, mut written) = ([0; M], 0, 0);
                            $open::<super::domain::Machine>(
                                $($($open_modifier,)+)?
                                #[inline(always)] || { read += 1; inputs[read - 1] },
                                #[inline(always)] |word| { outputs[written] = word; written += 1 },
                            );
                            outputs
                        })
                    }
                )+)?}
            }
        }
    };
}

macro_rules! families {
    ($($variant:ident($module:ident::$family:ident),)+) => {
        $(pub use $module::*;)+

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Pure {
            $($variant($family),)+
        }

        $(impl From<$family> for Pure {
            fn from(op: $family) -> Pure {
                Pure::$variant(op)
            }
        })+

        impl Pure {
            pub fn accept<V: Visitor>(self, visitor: V) -> V::Output {
                match self {
                    $(Pure::$variant(op) => op.accept(visitor),)+
                }
            }

            /// Takes its operands from `next` and gives its results to `put`, if it is written over a [`Domain`].
            pub fn apply<D: Domain>(self, next: impl FnMut() -> D::Word, put: impl FnMut(D::Word)) -> bool {
                match self {
                    $(Pure::$variant(op) => op.apply::<D>(next, put),)+
                }
            }
        }
    };
}

#[macro_use]
mod domain;

mod atomic;
mod bits;
mod convert;
mod double;
mod half;
mod int;
mod long;
mod mbarrier;
mod mufu;
mod single;
mod specialized;
mod words;

families! {
    Int(int::IntOp),
    Long(long::LongOp),
    Bit(bits::BitOp),
    Single(single::SingleOp),
    Double(double::DoubleOp),
    Half(half::HalfOp),
    Convert(convert::ConvertOp),
    Mufu(mufu::MufuOp),
    Atomic(atomic::AtomicOp),
    Mbarrier(mbarrier::MbarrierOp),
}

/// Runs an operation on these inputs, into these outputs.
struct Once<'a>(&'a [u32], &'a mut [u32]);

impl Visitor for Once<'_> {
    type Output = ();

    fn visit<const N: usize, const M: usize, const IS_TEST: bool>(self, meaning: impl Fn([u32; N]) -> [u32; M]) {
        self.1[..M].copy_from_slice(&meaning(std::array::from_fn(|word| self.0[word])));
    }
}

impl Pure {
    /// How many words it reads and writes.
    pub fn arity(self) -> (usize, usize) {
        struct Arity;
        impl Visitor for Arity {
            type Output = (usize, usize);
            fn visit<const N: usize, const M: usize, const IS_TEST: bool>(
                self,
                _: impl Fn([u32; N]) -> [u32; M],
            ) -> (usize, usize) {
                (N, M)
            }
        }
        self.accept(Arity)
    }

    /// Runs it for one thread. Both slices hold at least as many words as [`Pure::arity`] says.
    pub fn evaluate(self, inputs: &[u32], outputs: &mut [u32]) {
        self.accept(Once(inputs, outputs));
    }

    /// For an integer division, how many of its last source words are the divisor; otherwise 0.
    pub fn divisor_words(self) -> usize {
        match self {
            Pure::Int(IntOp::Div(_) | IntOp::Rem(_)) => 1,
            Pure::Long(LongOp::Div(_) | LongOp::Rem(_)) => 2,
            _ => 0,
        }
    }
}
