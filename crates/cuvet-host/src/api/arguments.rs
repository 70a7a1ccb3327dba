//! Taking a call's arguments from the guest's registers and stack, as the System V convention lays them out.

use std::marker::PhantomData;

use cuvet_device::Extent;
use cuvet_ir::Dim3;

use super::call::Call;
use super::table::Export;
use crate::abi::{Location, PitchedPointer};
use crate::device::LEGACY_STREAM;
use crate::error::Result;
use crate::protocol::{REGISTER_ARGUMENTS, STACK_ARGUMENTS};

pub(super) struct Arguments<'a> {
    registers: &'a [u64],
    stack: &'a [u64],
    pub(super) export: &'static Export,
}

impl Arguments<'_> {
    /// A value of more than two words is passed on the stack, and so is one for which too few registers are left.
    pub(super) fn words<const N: usize>(&mut self) -> [u64; N] {
        let source = if N <= 2 && N <= self.registers.len() { &mut self.registers } else { &mut self.stack };
        let (taken, rest) = source.split_first_chunk().expect("the guest sends enough of the stack for every call");
        *source = rest;
        *taken
    }

    pub(super) fn take<T: Argument>(&mut self) -> T {
        T::take(self)
    }

    pub(super) fn is_revised(&self) -> bool {
        self.export.is_at_least(2)
    }
}

pub(super) trait Argument {
    fn take(from: &mut Arguments) -> Self;
}

/// The address of a `T` in the guest.
#[derive(Clone, Copy)]
pub(super) struct Pointer<T>(pub(super) u64, PhantomData<T>);

impl<T> Pointer<T> {
    pub(super) fn new(address: u64) -> Self {
        Self(address, PhantomData)
    }

    pub(super) fn is_null(&self) -> bool {
        self.0 == 0
    }
}

/// A stream's handle. It is never 0, which the call's name settles as one of the two default streams.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stream(pub(super) u64);

impl Stream {
    /// `cudaStreamPerThread`
    pub(super) const PER_THREAD: Self = Self(2);

    pub(super) fn new(handle: u64, export: &Export) -> Self {
        match handle {
            0 if export.per_thread => Self::PER_THREAD,
            0 => Self(LEGACY_STREAM),
            _ => Self(handle),
        }
    }
}

/// The last argument of a call's `Async` form, which lets one function answer both forms.
#[derive(Clone, Copy)]
pub(super) struct Order {
    pub(super) stream: Stream,
    pub(super) is_async: bool,
}

macro_rules! arguments {
    ($($type:ty: |$from:ident| $value:expr;)*) => {$(
        impl Argument for $type {
            fn take($from: &mut Arguments) -> Self {
                $value
            }
        }
    )*};
}

arguments! {
    u64: |from| from.words::<1>()[0];
    u32: |from| from.take::<u64>() as u32;
    i32: |from| from.take::<u64>() as i32;
    Location: |from| bytemuck::cast(from.take::<u64>());
    Extent: |from| from.words().into();
    PitchedPointer: |from| bytemuck::cast(from.words::<4>());
    Stream: |from| Stream::new(from.take(), from.export);
    Dim3: |from| {
        let [xy, z] = from.words();
        Dim3::new(xy as u32, (xy >> 32) as u32, z as u32)
    };
    Order: |from| {
        let is_async = from.export.is_async;
        Order { stream: Stream::new(if is_async { from.take() } else { 0 }, from.export), is_async }
    };
}

impl<T> Argument for Pointer<T> {
    fn take(from: &mut Arguments) -> Self {
        Self::new(from.take())
    }
}

/// An argument that only the revised form of a call has.
impl<T: Argument> Argument for Option<T> {
    fn take(from: &mut Arguments) -> Self {
        from.is_revised().then(|| from.take())
    }
}

/// What a handler gives: nothing if the call returns `cudaSuccess`, or else the value that it returns.
pub(super) trait Answer {
    fn word(self) -> u64;
}

impl Answer for () {
    fn word(self) -> u64 {
        0
    }
}

impl Answer for u64 {
    fn word(self) -> u64 {
        self
    }
}

pub(super) trait Handler<Signature> {
    fn handle(self, call: &Call) -> Result<u64>;
}

macro_rules! handlers {
    () => { handlers!(@one); };
    ($first:ident $($rest:ident)*) => { handlers!(@one $first $($rest)*); handlers!($($rest)*); };
    (@one $($argument:ident)*) => {
        impl<Function, Value: Answer, $($argument: Argument),*> Handler<(Value, $($argument,)*)> for Function
        where
            Function: Fn(&Call, $($argument),*) -> Result<Value>,
        {
            fn handle(self, call: &Call) -> Result<u64> {
                let (registers, rest) = call.words.split_at(REGISTER_ARGUMENTS);
                let _arguments = &mut Arguments { registers, stack: &rest[..STACK_ARGUMENTS], export: call.export };
                self(call, $(_arguments.take::<$argument>()),*).map(Answer::word)
            }
        }
    };
}

handlers!(A B C D E F G H I);
