//! Polynomials over the integers, whose unknowns are atoms.

use ethnum::I256;

/// An index into the table of [`Atoms`](super::atoms::Atoms).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct AtomId(pub(super) u32);

/// A product of atoms is an atom too, so this is a linear form.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Polynomial {
    pub(super) constant: I256,
    /// Ordered by atom. No coefficient is zero.
    pub(super) parts: Vec<(AtomId, I256)>,
}

pub(super) fn power(exponent: u32) -> I256 {
    I256::ONE << exponent
}

pub(super) fn is_power(value: I256) -> bool {
    value.count_ones() == 1
}

/// Rounds down. The divisor is positive.
pub(super) fn quotient(value: I256, divisor: I256) -> I256 {
    if is_power(divisor) { value >> divisor.trailing_zeros() } else { value.div_euclid(divisor) }
}

pub(super) fn gcd(a: I256, b: I256) -> I256 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

/// How many bits its magnitude has.
pub(super) fn size(value: I256) -> u32 {
    256 - value.abs().leading_zeros()
}

impl Polynomial {
    pub(super) fn of(constant: impl Into<I256>) -> Self {
        Self { constant: constant.into(), parts: Vec::new() }
    }

    pub(super) fn atom(atom: AtomId) -> Self {
        Self { constant: I256::ZERO, parts: vec![(atom, I256::ONE)] }
    }

    pub(super) fn as_constant(&self) -> Option<I256> {
        self.parts.is_empty().then_some(self.constant)
    }

    pub(super) fn coefficients(&self) -> impl Iterator<Item = I256> {
        self.parts.iter().map(|part| part.1).chain([self.constant])
    }

    /// How many bits its largest coefficient has.
    pub(super) fn size(&self) -> u32 {
        self.coefficients().map(size).max().unwrap_or(0)
    }

    /// This plus `factor` times `other`.
    pub(super) fn plus(&self, factor: impl Into<I256>, other: &Self) -> Self {
        let factor = factor.into();
        let mut parts = Vec::with_capacity(self.parts.len() + other.parts.len());
        let mut own = self.parts.iter().copied().peekable();
        for &(atom, coefficient) in &other.parts {
            parts.extend(std::iter::from_fn(|| own.next_if(|part| part.0 < atom)));
            let sum = own.next_if(|part| part.0 == atom).map_or(I256::ZERO, |part| part.1) + factor * coefficient;
            parts.extend((sum != 0).then_some((atom, sum)));
        }
        parts.extend(own);
        Self { constant: self.constant + factor * other.constant, parts }
    }

    pub(super) fn offset(mut self, amount: impl Into<I256>) -> Self {
        self.constant += amount.into();
        self
    }

    /// Changes each coefficient, and the constant.
    pub(super) fn map(&self, change: impl Fn(I256) -> I256) -> Self {
        let parts = self.parts.iter().map(|&(atom, coefficient)| (atom, change(coefficient)));
        Self { constant: change(self.constant), parts: parts.filter(|part| part.1 != 0).collect() }
    }

    pub(super) fn times(&self, factor: impl Into<I256>) -> Self {
        let factor = factor.into();
        self.map(|coefficient| coefficient * factor)
    }

    /// The nearest whole multiples of `divisor`, divided by it.
    pub(super) fn multiples(&self, divisor: I256) -> Self {
        self.map(|coefficient| quotient(coefficient + ((divisor - 1) >> 1), divisor))
    }

    /// The same modulo `divisor`, with coefficients as near to zero as they can be.
    pub(super) fn reduced(&self, divisor: I256) -> Self {
        self.map(|coefficient| coefficient - divisor * quotient(coefficient + ((divisor - 1) >> 1), divisor))
    }

    /// The parts that `is_wanted` picks, and the rest with the constant.
    pub(super) fn partition(&self, is_wanted: impl Fn(AtomId, I256) -> bool) -> (Self, Self) {
        let (wanted, rest) = self.parts.iter().partition(|part| is_wanted(part.0, part.1));
        (Self { constant: I256::ZERO, parts: wanted }, Self { constant: self.constant, parts: rest })
    }
}
