//! How typed operands lie in 32-bit words.

pub(super) trait Words: Copy {
    const COUNT: usize;
    const IS_TRUTH: bool = false;
    fn read(words: &[u32]) -> Self;
    fn write(self, words: &mut [u32]);
}

macro_rules! words {
    ($($type:ty, $count:literal, |$words:ident| $read:expr, |$value:ident| $write:expr;)+) => {$(
        impl Words for $type {
            const COUNT: usize = $count;

            #[inline(always)]
            fn read($words: &[u32]) -> Self {
                $read
            }

            #[inline(always)]
            fn write(self, words: &mut [u32]) {
                let $value = self;
                words[..$count].copy_from_slice(&$write);
            }
        }
    )+};
}

#[inline(always)]
fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

words! {
    u32, 1, |words| words[0], |value| [value];
    i32, 1, |words| words[0] as i32, |value| [value as u32];
    f32, 1, |words| f32::from_bits(words[0]), |value| [value.to_bits()];
    u64, 2, |words| u64::from(words[0]) | u64::from(words[1]) << 32, |value| halves(value);
    i64, 2, |words| u64::read(words) as i64, |value| halves(value as u64);
    f64, 2, |words| f64::from_bits(u64::read(words)), |value| halves(value.to_bits());
}

impl Words for bool {
    const COUNT: usize = 1;
    const IS_TRUTH: bool = true;

    #[inline(always)]
    fn read(words: &[u32]) -> Self {
        words[0] != 0
    }

    #[inline(always)]
    fn write(self, words: &mut [u32]) {
        words[0] = self.into();
    }
}

macro_rules! tuple_words {
    ($(($($name:ident $index:tt),+))+) => {$(
        impl<$($name: Words),+> Words for ($($name,)+) {
            const COUNT: usize = 0 $(+ $name::COUNT)+;

            #[inline(always)]
            fn read(words: &[u32]) -> Self {
                let mut end = 0;
                ($({
                    end += $name::COUNT;
                    $name::read(&words[end - $name::COUNT..])
                },)+)
            }

            #[inline(always)]
            fn write(self, words: &mut [u32]) {
                let mut end = 0;
                $(
                    end += $name::COUNT;
                    self.$index.write(&mut words[end - $name::COUNT..]);
                )+
            }
        }
    )+};
}

tuple_words! {
    (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5)
}
