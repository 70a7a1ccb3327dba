//! Typed access to storage. Each item is moved by one instruction, as a GPU does, so a flag and its payload that
//! share an item are never seen torn.
//!
//! These accesses are not atomic, so that a run of lanes is one vector instruction. They hold only the program's own
//! data: a kernel that races gets arbitrary values, as on a GPU, and no address or length of cuvet's is ever read from
//! them. That is why nothing outside the engine may use them.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::SeqCst};

use cuvet_device::memory::Storage;
use cuvet_ir::{WARP_SIZE, Warp, lanes_of};
use parking_lot::Mutex;

use crate::Simd;

/// The bytes of a cache line.
pub(crate) const LINE: usize = 64;

/// Plain data.
///
/// # Safety
/// Every bit pattern is a value, and there is no padding.
pub(crate) unsafe trait Plain: Copy {}

/// What one lane loads or stores, as `W` registers.
pub(crate) trait Item<const W: usize>: Plain {
    fn words(self) -> [u32; W];
    fn of(words: [u32; W]) -> Self;
}

/// The same bytes as another type, if that is as large.
#[inline(always)]
pub(crate) fn cast<A: Plain, B: Plain>(from: &A) -> Option<B> {
    // SAFETY: both are plain data of one size.
    (size_of::<A>() == size_of::<B>()).then(|| unsafe { std::mem::transmute_copy(from) })
}

// SAFETY: an array adds no padding.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

#[cfg(target_arch = "x86_64")]
type Vector = std::arch::x86_64::__m128i;
#[cfg(not(target_arch = "x86_64"))]
type Vector = u128;

#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub(crate) struct Quad(Vector);

impl From<[u32; 4]> for Quad {
    #[inline(always)]
    fn from(words: [u32; 4]) -> Quad {
        // SAFETY: both are 16 bytes of plain data.
        unsafe { std::mem::transmute(words) }
    }
}

impl From<Quad> for [u32; 4] {
    #[inline(always)]
    fn from(quad: Quad) -> [u32; 4] {
        // SAFETY: as above.
        unsafe { std::mem::transmute(quad) }
    }
}

macro_rules! items {
    ($($type:ty: $count:literal, |$item:ident| $words:expr, |$from:ident| $of:expr;)+) => {$(
        // SAFETY: these are integers, or a vector of them.
        unsafe impl Plain for $type {}

        impl Item<$count> for $type {
            #[inline(always)]
            fn words(self) -> [u32; $count] {
                let $item = self;
                $words
            }

            #[inline(always)]
            fn of($from: [u32; $count]) -> Self {
                $of
            }
        }
    )+};
}

items! {
    u8: 1, |item| [item.into()], |words| words[0] as u8;
    u16: 1, |item| [item.into()], |words| words[0] as u16;
    u32: 1, |item| [item], |words| words[0];
    u64: 2, |item| [item as u32, (item >> 32) as u32], |words| u64::from(words[0]) | u64::from(words[1]) << 32;
    Quad: 4, |item| item.into(), |words| words.into();
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<T>(T);

/// Storage from some offset to its end.
#[derive(Clone, Copy)]
pub(crate) struct Bytes<'a> {
    start: *mut u8,
    size: usize,
    storage: PhantomData<&'a Storage>,
}

/// Orders the atomics that the processor cannot do in place.
static WIDE_ATOMICS: Mutex<()> = Mutex::new(());

impl Bytes<'_> {
    #[inline(always)]
    pub(crate) fn from(self, offset: usize) -> Self {
        Bytes { start: self.start.wrapping_add(offset), size: self.size.saturating_sub(offset), ..self }
    }

    #[inline(always)]
    pub(crate) fn holds<T>(self, offset: usize) -> bool {
        offset < self.size.saturating_sub(size_of::<T>() - 1)
    }

    #[inline(always)]
    fn at<T>(self, offset: usize) -> *mut T {
        assert!(self.holds::<T>(offset), "access outside storage");
        self.start.wrapping_add(offset).cast()
    }

    #[inline(always)]
    pub(crate) fn get<T: Plain>(self, offset: usize) -> T {
        // SAFETY: `at` checks the bounds, and any bytes make a `T`.
        unsafe { self.at::<Unaligned<T>>(offset).read_volatile().0 }
    }

    /// An offset beyond the end means the last item, which spares a loop of these its branches.
    #[inline(always)]
    pub(crate) fn get_clamped<T: Plain>(self, offset: usize) -> T {
        let item = self.at::<Unaligned<T>>(0).wrapping_byte_add(offset.min(self.size - size_of::<T>()));
        // SAFETY: `at` checks that there is room for one, and `item` is no further on than the last.
        unsafe { item.read_volatile().0 }
    }

    #[inline(always)]
    pub(crate) fn set<T: Plain>(self, offset: usize, item: T) {
        // SAFETY: `at` checks the bounds.
        unsafe { self.at::<Unaligned<T>>(offset).write_volatile(Unaligned(item)) }
    }

    #[inline(always)]
    pub(crate) fn get_run<T: Plain, const RUN: usize>(self, offset: usize) -> [T; RUN] {
        // SAFETY: as in `get`.
        unsafe { self.at::<[T; RUN]>(offset).read_unaligned() }
    }

    #[inline(always)]
    pub(crate) fn set_run<T: Plain, const RUN: usize>(self, offset: usize, items: [T; RUN]) {
        // SAFETY: as in `set`.
        unsafe { self.at::<[T; RUN]>(offset).write_unaligned(items) }
    }

    /// Asks for the lines of `length` bytes from `offset` on, which may lie anywhere.
    #[inline(always)]
    pub(crate) fn prefetch(self, offset: usize, length: usize) {
        #[cfg(target_arch = "x86_64")]
        for line in 0..length.div_ceil(LINE) {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            let place = self.start.wrapping_add(offset).wrapping_add(line * LINE);
            // SAFETY: it reads nothing, and every x86-64 has it.
            unsafe { _mm_prefetch::<_MM_HINT_T1>(place.cast_const().cast()) }
        }
    }

    /// Takes the lines of the first `length` bytes from other cores.
    #[inline(always)]
    pub(crate) fn prefetch_for_writing(self, length: usize) {
        #[cfg(target_arch = "x86_64")]
        for line in 0..length.div_ceil(LINE) {
            let place = self.start.wrapping_add(line * LINE).addr();
            // SAFETY: it reads nothing, and an x86-64 that lacks it does nothing.
            unsafe { std::arch::asm!("prefetchw [{}]", in(reg) place, options(nomem, nostack, preserves_flags)) }
        }
    }

    /// The place of the first of a warp's items, which lie `step` bytes apart.
    #[inline(always)]
    fn strided<T>(self, offset: usize, step: usize) -> *mut Unaligned<T> {
        self.at::<T>(offset.saturating_add(step.saturating_mul(WARP_SIZE - 1)));
        self.at(offset)
    }

    #[inline(always)]
    pub(crate) fn get_strided<T: Plain>(self, simd: Simd, offset: usize, step: usize) -> [T; WARP_SIZE] {
        #[inline(never)]
        fn collect<T>(item: impl Fn(usize) -> T) -> [T; WARP_SIZE] {
            std::array::from_fn(item)
        }
        let first = self.strided::<T>(offset, step);
        // SAFETY: `strided` checks the bounds of the first and the last, and `T` is as large as a quad where one is read.
        unsafe {
            let quads = (size_of::<T>() == size_of::<Quad>()).then_some(first.cast::<Unaligned<Quad>>());
            if let Some(first) = quads
                && let Some(quads) = simd.join_quads(move |lane| first.byte_add(lane * step).read_volatile().0)
                && let Some(items) = cast(&quads)
            {
                return items;
            }
            collect(move |lane| first.byte_add(lane * step).read_volatile().0)
        }
    }

    #[inline(never)]
    pub(crate) fn set_strided<T: Plain>(self, offset: usize, step: usize, lanes: u32, items: &[T; WARP_SIZE]) {
        let first = self.strided::<T>(offset, step);
        // SAFETY: as in `get_strided`.
        let set = |lane: usize| unsafe { first.byte_add(lane * step).write_volatile(Unaligned(items[lane])) };
        if lanes != u32::MAX {
            return lanes_of(lanes).for_each(set);
        }
        for lane in 0..WARP_SIZE {
            set(lane);
        }
    }

    /// Adds to the word at each address, where no other thread is at work. `least` is the address of the first byte.
    #[inline(always)]
    pub(crate) fn add_at_each(self, addresses: &Warp, least: u32, term: u32) {
        let last = addresses.iter().fold(0, |last, address| address.wrapping_sub(least).max(last));
        assert!(self.holds::<u32>(last as usize), "access outside storage");
        // Loading each address is quicker than taking it out of a vector.
        for address in std::hint::black_box(addresses) {
            let word = self.start.wrapping_add(address.wrapping_sub(least) as usize).cast::<u32>();
            // SAFETY: no offset is past `last`.
            unsafe { word.write_unaligned(word.read_unaligned().wrapping_add(term)) }
        }
    }

    /// Adds to a word atomically, and gives its old value.
    #[inline(always)]
    pub(crate) fn add(self, offset: usize, term: u32) -> u32 {
        let word = self.at::<u32>(offset);
        if !word.is_aligned() {
            return self.update(offset, 4, |old| old + u128::from(term)) as u32;
        }
        // SAFETY: it is in bounds and aligned.
        unsafe { AtomicU32::from_ptr(word) }.fetch_add(term, SeqCst)
    }

    /// Replaces a warp's adjacent words atomically, four at a time, and gives their old values. `new` gets a lane and its
    /// word. `None`, with nothing done, if the processor cannot.
    #[inline(always)]
    pub(crate) fn update_warp(self, offset: usize, new: impl Fn(usize, u32) -> u32) -> Option<Warp> {
        let first = self.at::<Warp>(offset).cast::<Quad>();
        #[cfg(target_arch = "x86_64")]
        if first.is_aligned() && is_x86_feature_detected!("cmpxchg16b") {
            let mut olds = [0; WARP_SIZE];
            for (quad, old) in olds.as_chunks_mut().0.iter_mut().enumerate() {
                *old = self.get::<Quad>(offset + quad * size_of::<Quad>()).words();
                loop {
                    let words = std::array::from_fn(|word| new(4 * quad + word, old[word]));
                    // SAFETY: `at` checks the bounds, the place is aligned, and the processor has the feature.
                    if unsafe { compare_and_swap(first.wrapping_add(quad), old, words) } {
                        break;
                    }
                }
            }
            return Some(olds);
        }
        None
    }

    #[inline(always)]
    pub(crate) fn update(self, offset: usize, bytes: u8, mut new: impl FnMut(u128) -> u128) -> u128 {
        macro_rules! update {
            ($type:ty, $atomic:ty) => {{
                let place = self.at::<$type>(offset);
                if place.is_aligned() {
                    // SAFETY: it is in bounds and aligned.
                    let atomic = unsafe { <$atomic>::from_ptr(place) };
                    let (Ok(old) | Err(old)) = atomic
                        .fetch_update(SeqCst, SeqCst, |old| Some(new(old.into()) as $type).filter(|&new| new != old));
                    return old.into();
                }
                let _held = WIDE_ATOMICS.lock();
                let old = self.get::<$type>(offset).into();
                self.set(offset, new(old) as $type);
                old
            }};
        }
        match bytes {
            1 => update!(u8, AtomicU8),
            2 => update!(u16, AtomicU16),
            4 => update!(u32, AtomicU32),
            8 => update!(u64, AtomicU64),
            _ => {
                let _held = WIDE_ATOMICS.lock();
                let old =
                    self.get::<Quad>(offset).words().iter().rev().fold(0, |old, &word| old << 32 | u128::from(word));
                let new = new(old);
                self.set(offset, Quad::of(std::array::from_fn(|word| (new >> (32 * word)) as u32)));
                old
            }
        }
    }
}

/// False, with `expected` corrected, if `place` did not hold that. The standard library's intrinsic does not link in every
/// kind of build.
///
/// # Safety
/// `place` must be valid and aligned, and the processor must have `cmpxchg16b`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn compare_and_swap(place: *mut Quad, expected: &mut [u32; 4], new: [u32; 4]) -> bool {
    let halves = |[a, b, c, d]: [u32; 4]| [u64::of([a, b]), u64::of([c, d])];
    let (before, [low, high], mut found) = (halves(*expected), halves(new), [0u64; 2]);
    // SAFETY: see above. The compiler keeps `rbx` for itself, so that is put back.
    unsafe {
        std::arch::asm!(
            "xchg rsi, rbx", "lock cmpxchg16b [rdi]", "mov rbx, rsi",
            in("rdi") place, inout("rsi") low => _, in("rcx") high,
            inout("rax") before[0] => found[0], inout("rdx") before[1] => found[1], options(nostack),
        );
    }
    let [[a, b], [c, d]] = found.map(u64::words);
    *expected = [a, b, c, d];
    (found[0] == before[0]) & (found[1] == before[1])
}

pub(crate) trait RawAccess {
    fn bytes(&self, offset: usize) -> Bytes<'_>;

    #[inline(always)]
    fn get<T: Plain>(&self, offset: usize) -> T {
        self.bytes(0).get(offset)
    }

    #[inline(always)]
    fn set<T: Plain>(&self, offset: usize, item: T) {
        self.bytes(0).set(offset, item);
    }

    /// Replaces up to 16 bytes atomically, and gives their old value.
    fn update(&self, offset: usize, bytes: u8, new: impl FnMut(u128) -> u128) -> u128 {
        self.bytes(0).update(offset, bytes, new)
    }
}

impl RawAccess for Storage {
    #[inline(always)]
    fn bytes(&self, offset: usize) -> Bytes<'_> {
        Bytes { start: self.start(), size: self.size(), storage: PhantomData }.from(offset)
    }
}
