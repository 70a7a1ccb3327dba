//! XORWOW (Marsaglia, 2003), MRG32k3a (L'Ecuyer, 1999) and Philox (Salmon et al., 2011), seeded as cuRAND seeds them.
//!
//! The first two are linear, so a jump ahead is a power of the matrix of one step.

/// A linear map of a generator's state.
trait Step: Clone {
    type State: Copy;

    fn apply(&self, state: Self::State) -> Self::State;
    fn squared(&self) -> Self;

    fn repeat(&self, mut times: u64, mut state: Self::State) -> Self::State {
        let mut power = self.clone();
        while times > 0 {
            state = if times % 2 == 1 { power.apply(state) } else { state };
            (power, times) = (power.squared(), times / 2);
        }
        state
    }

    /// The starts of subsequences that lie `2^spacing` steps apart.
    fn subsequences(&self, first: Self::State, spacing: u32) -> impl Iterator<Item = Self::State> {
        let jump = (0..spacing).fold(self.clone(), |power, _| power.squared());
        std::iter::successors(Some(first), move |&state| Some(jump.apply(state)))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Xorwow {
    words: [u32; 5],
    weyl: u32,
}

/// The image of each bit.
#[derive(Clone)]
struct BitMatrix(Vec<[u32; 5]>);

impl Step for BitMatrix {
    type State = [u32; 5];

    fn apply(&self, state: [u32; 5]) -> [u32; 5] {
        let images = self.0.iter().enumerate().filter(|(bit, _)| state[bit / 32] >> (bit % 32) & 1 == 1);
        images.fold([0; 5], |sum, (_, image)| std::array::from_fn(|index| sum[index] ^ image[index]))
    }

    fn squared(&self) -> Self {
        Self(self.0.iter().map(|&image| self.apply(image)).collect())
    }
}

impl Xorwow {
    const WEYL_STEP: u32 = 362_437;

    fn shift([x, y, z, w, v]: [u32; 5]) -> [u32; 5] {
        let t = x ^ (x >> 2);
        [y, z, w, v, v ^ (v << 4) ^ t ^ (t << 1)]
    }

    /// So many subsequences, each advanced by `skipped` draws.
    pub(crate) fn subsequences(seed: u64, count: usize, skipped: u64) -> Vec<Self> {
        let low = (seed as u32 ^ 0xaad2_6b49).wrapping_mul(1_099_087_573);
        let high = ((seed >> 32) as u32 ^ 0xf7dc_efdd).wrapping_mul(2_591_861_531);
        let [x, z, v] = [(123_456_789, low), (521_288_629, high), (5_783_321, low)].map(|(a, b)| b.wrapping_add(a));
        let weyl =
            [low, high, Self::WEYL_STEP.wrapping_mul(skipped as u32)].into_iter().fold(6_615_241, u32::wrapping_add);
        let unit = |bit: usize| std::array::from_fn(|index| u32::from(index == bit / 32) << (bit % 32));
        let step = BitMatrix((0..160).map(|bit| Self::shift(unit(bit))).collect());
        let first = step.repeat(skipped, [x, 362_436_069 ^ low, z, 88_675_123 ^ high, v]);
        step.subsequences(first, 67).take(count).map(|words| Self { words, weyl }).collect()
    }

    pub(crate) fn draw(&mut self) -> u32 {
        *self = Self { words: Self::shift(self.words), weyl: self.weyl.wrapping_add(Self::WEYL_STEP) };
        self.words[4].wrapping_add(self.weyl)
    }
}

/// The last three values of each of its two recurrences, oldest first.
#[derive(Clone, Copy)]
pub(crate) struct Mrg([[u64; 3]; 2]);

const MODULI: [u64; 2] = [4_294_967_087, 4_294_944_443];
const MULTIPLIERS: [[u64; 3]; 2] = [[MODULI[0] - 810_728, 1_403_580, 0], [MODULI[1] - 1_370_589, 0, 527_612]];

fn dot(a: [u64; 3], b: [u64; 3], modulus: u64) -> u64 {
    a.into_iter().zip(b).map(|(a, b)| a * b % modulus).sum::<u64>() % modulus
}

/// A matrix for each recurrence, by rows.
#[derive(Clone)]
struct MrgStep([[[u64; 3]; 3]; 2]);

impl Step for MrgStep {
    type State = Mrg;

    fn apply(&self, state: Mrg) -> Mrg {
        Mrg([0, 1].map(|half| self.0[half].map(|row| dot(row, state.0[half], MODULI[half]))))
    }

    fn squared(&self) -> Self {
        let column = |half: usize, j: usize| self.0[half].map(|row| row[j]);
        Self([0, 1].map(|half| self.0[half].map(|row| [0, 1, 2].map(|j| dot(row, column(half, j), MODULI[half])))))
    }
}

impl Mrg {
    pub(crate) fn subsequences(seed: u64, count: usize, skipped: u64) -> Vec<Self> {
        let [a, b] = if seed == 0 { [1, 1] } else { [(seed as u32 ^ 0x5555_5555).into(), (seed >> 32) ^ 0xaaaa_aaaa] };
        let first = Self([0, 1].map(|half| [[a, b, a], [b, a, b]][half].map(|factor| factor * 12_345 % MODULI[half])));
        let step = MrgStep(MULTIPLIERS.map(|last| [[0, 1, 0], [0, 0, 1], last]));
        step.subsequences(step.repeat(skipped, first), 76).take(count).collect()
    }

    pub(crate) fn draw(&mut self) -> u32 {
        let [a, b] = [0, 1].map(|half| dot(MULTIPLIERS[half], self.0[half], MODULI[half]));
        self.0 = [[self.0[0][1], self.0[0][2], a], [self.0[1][1], self.0[1][2], b]];
        (if a > b { a - b } else { a + MODULI[0] - b }) as u32
    }
}

/// Philox4x32-10.
pub(crate) fn philox(seed: u64, subsequence: u64, counter: u64) -> [u32; 4] {
    let halves = |word: u64| [word as u32, (word >> 32) as u32];
    let ([a, b], [c, d], mut key) = (halves(counter), halves(subsequence), halves(seed));
    let mut words = [a, b, c, d];
    for _ in 0..10 {
        let (first, second) = (halves(0xd251_1f53 * u64::from(words[0])), halves(0xcd9e_8d57 * u64::from(words[2])));
        words = [second[1] ^ words[1] ^ key[0], second[0], first[1] ^ words[3] ^ key[1], first[0]];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    words
}
