//! The unknowns of the normal form, and the lemmas that simplify a quotient.
//!
//! With `floor(p / d)` as an atom, `p mod d` is the polynomial `p - d floor(p / d)`. So wrapping, carries, shifts,
//! masks and extensions are all linear, and a 64-bit sum or product cancels against its 32-bit parts.

use std::rc::Rc;

use ethnum::I256;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::bdd::Bdd;
use super::polynomial::{AtomId, Polynomial, gcd, is_power, power, quotient, size};
use super::{Condition, Term};

/// The least and the greatest value.
pub(super) type Interval = (I256, I256);

/// No number grows beyond so many bits, which leaves room for sums of them.
const MAX_SIZE: u32 = 220;
/// The lemmas are not known to end by themselves.
const MAX_DEPTH: u32 = 40;
const MAX_DEGREE: usize = 6;
const MAX_PRODUCTS: usize = 150;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Atom {
    /// A term's unsigned value.
    Opaque(Term),
    /// 0 or 1.
    Truth(Condition),
    /// A bitwise function of words.
    Bitwise(Bdd),
    Floor(Rc<Polynomial>, I256),
    Product(SmallVec<[AtomId; 4]>),
}

#[derive(Default)]
pub(super) struct Atoms {
    /// The interval is `None` if it is too large.
    table: Vec<(Atom, Option<Interval>)>,
    ids: FxHashMap<Atom, AtomId>,
    /// How many lemmas are being applied, one within another.
    depth: u32,
}

pub(super) fn product_of(a: Interval, b: Interval) -> Option<Interval> {
    let largest = |(low, high): Interval| size(low).max(size(high));
    let corners = (largest(a) + largest(b) <= MAX_SIZE).then(|| [a.0 * b.0, a.0 * b.1, a.1 * b.0, a.1 * b.1])?;
    corners.into_iter().min().zip(corners.into_iter().max())
}

fn intersection(a: Option<Interval>, b: Option<Interval>) -> Option<Interval> {
    a.zip(b).map(|(a, b)| (a.0.max(b.0), a.1.min(b.1))).or(a).or(b)
}

/// The quotient, if it is the same throughout.
pub(super) fn fixed_quotient(interval: Option<Interval>, divisor: I256) -> Option<I256> {
    let (low, high) = interval?;
    Some(quotient(low, divisor)).filter(|&least| least == quotient(high, divisor))
}

impl Atoms {
    pub(super) fn get(&self, id: AtomId) -> &Atom {
        &self.table[id.0 as usize].0
    }

    fn id(&mut self, atom: Atom, interval: Option<Interval>) -> AtomId {
        *self.ids.entry(atom).or_insert_with_key(|atom| {
            self.table.push((atom.clone(), interval));
            AtomId(self.table.len() as u32 - 1)
        })
    }

    pub(super) fn polynomial(&mut self, atom: Atom, interval: Interval) -> Polynomial {
        Polynomial::atom(self.id(atom, Some(interval)))
    }

    fn factors(&self, id: AtomId) -> SmallVec<[AtomId; 4]> {
        if let Atom::Product(factors) = self.get(id) { factors.clone() } else { smallvec![id] }
    }

    /// `None` if it would be too large.
    pub(super) fn product(&mut self, a: &Polynomial, b: &Polynomial) -> Option<Polynomial> {
        let degree = |of: &Polynomial| of.parts.iter().map(|part| self.factors(part.0).len()).max().unwrap_or(0);
        let is_large = a.parts.len() * b.parts.len() > MAX_PRODUCTS || degree(a) + degree(b) > MAX_DEGREE;
        if is_large || a.size() + b.size() > MAX_SIZE {
            return None;
        }
        let mut sum = b.times(a.constant);
        for &(first, factor) in &a.parts {
            sum = sum.plus(factor * b.constant, &Polynomial::atom(first));
            for &(second, coefficient) in &b.parts {
                let mut factors = self.factors(first);
                factors.extend(self.factors(second));
                factors.sort_unstable();
                let intervals = self.table[first.0 as usize].1.zip(self.table[second.0 as usize].1);
                let product = self.id(Atom::Product(factors), intervals.and_then(|(a, b)| product_of(a, b)));
                sum = sum.plus(factor * coefficient, &Polynomial::atom(product));
            }
        }
        Some(sum)
    }

    fn plain_interval(&self, of: &Polynomial) -> Option<Interval> {
        of.parts.iter().try_fold((of.constant, of.constant), |sum, &(atom, coefficient)| {
            let (low, high) = product_of(self.table[atom.0 as usize].1?, (coefficient, coefficient))?;
            Some((sum.0 + low, sum.1 + high))
        })
    }

    fn newest_floor(
        &self,
        of: &Polynomial,
        fits: impl Fn(I256) -> bool,
    ) -> Option<(AtomId, I256, Rc<Polynomial>, I256)> {
        of.parts.iter().rev().find_map(|&(atom, coefficient)| match self.get(atom) {
            Atom::Floor(dividend, divisor) if fits(coefficient) => {
                Some((atom, coefficient, dividend.clone(), *divisor))
            }
            _ => None,
        })
    }

    /// Each quotient is in turn written as its dividend less a remainder, which lets the dividend cancel.
    pub(super) fn interval(&self, of: &Polynomial) -> Option<Interval> {
        const MAX_STEPS: usize = 6;
        let mut best = self.plain_interval(of);
        // `scale` times the polynomial is `rest` plus something in `slack`.
        let (mut rest, mut scale, mut slack) = (of.clone(), I256::ONE, (I256::ZERO, I256::ZERO));
        for _ in 0..MAX_STEPS {
            let Some((atom, coefficient, dividend, divisor)) = self.newest_floor(&rest, |_| true) else { break };
            let common = power(coefficient.trailing_zeros().min(divisor.trailing_zeros()));
            let (more, factor) = (quotient(divisor, common), quotient(coefficient, common));
            let largest = rest.size().max(size(slack.0)).max(size(slack.1)).max(size(scale));
            if largest + size(more) > MAX_SIZE || size(factor) + dividend.size().max(size(divisor)) > MAX_SIZE {
                break;
            }
            rest = rest.plus(-coefficient, &Polynomial::atom(atom)).times(more).plus(factor, &dividend);
            let remainder = -factor * (divisor - 1);
            slack = (slack.0 * more + remainder.min(I256::ZERO), slack.1 * more + remainder.max(I256::ZERO));
            scale *= more;
            let unscaled = |(low, high): Interval| (-quotient(-low - slack.0, scale), quotient(high + slack.1, scale));
            best = intersection(best, self.plain_interval(&rest).map(unscaled));
        }
        best
    }

    /// `floor(dividend / divisor)`, for a positive divisor and a dividend that is `known` to lie in an interval.
    pub(super) fn floor(&mut self, dividend: &Polynomial, divisor: I256, known: Option<Interval>) -> Polynomial {
        if divisor == 1 {
            return dividend.clone();
        }
        let interval = intersection(known, self.interval(dividend));
        if let Some(fixed) = fixed_quotient(interval, divisor) {
            return Polynomial::of(fixed);
        }
        self.depth += 1;
        let simpler = if self.depth < MAX_DEPTH { self.simplified(dividend, divisor, interval) } else { None };
        self.depth -= 1;
        simpler.unwrap_or_else(|| {
            let interval = interval.map(|(low, high)| (quotient(low, divisor), quotient(high, divisor)));
            Polynomial::atom(self.id(Atom::Floor(Rc::new(dividend.clone()), divisor), interval))
        })
    }

    fn simplified(&mut self, dividend: &Polynomial, divisor: I256, interval: Option<Interval>) -> Option<Polynomial> {
        self.two_valued(dividend, divisor, interval)
            .or_else(|| self.nested(dividend, divisor, interval))
            .or_else(|| self.reciprocal(dividend, divisor, interval))
            .or_else(|| self.without_multiples(dividend, divisor, interval))
            .or_else(|| self.common_factor(dividend, divisor))
            .or_else(|| self.mirrored(dividend, divisor, interval))
    }

    /// `floor((d q + r) / d)` is `q + floor(r / d)`.
    fn without_multiples(
        &mut self,
        dividend: &Polynomial,
        divisor: I256,
        interval: Option<Interval>,
    ) -> Option<Polynomial> {
        let whole = Some(dividend.multiples(divisor)).filter(|whole| *whole != Polynomial::default())?;
        let shifted =
            whole.as_constant().zip(interval).map(|(by, (low, high))| (low - by * divisor, high - by * divisor));
        Some(whole.plus(1, &self.floor(&dividend.reduced(divisor), divisor, shifted)))
    }

    /// `floor(-p / d)` is `-floor((p + d - 1) / d)`.
    fn mirrored(&mut self, dividend: &Polynomial, divisor: I256, interval: Option<Interval>) -> Option<Polynomial> {
        dividend.parts.first().filter(|part| part.1 < 0)?;
        let opposite = interval.map(|(low, high)| (divisor - 1 - high, divisor - 1 - low));
        Some(self.floor(&dividend.times(-1).offset(divisor - 1), divisor, opposite).times(-1))
    }

    /// A quotient with two values only says on which side of a threshold the dividend is. Any power of two that is
    /// large enough does that, so the least is taken.
    fn two_valued(&mut self, dividend: &Polynomial, divisor: I256, interval: Option<Interval>) -> Option<Polynomial> {
        let (low, high) = interval?;
        let upper = quotient(high, divisor);
        let threshold = upper * divisor;
        let least = power(size((threshold - low).max(high - threshold + 1) - 1));
        let centred = Some((low - threshold, high - threshold));
        (least < divisor).then(|| self.floor(&dividend.clone().offset(-threshold), least, centred).offset(upper))
    }

    /// `floor((q + floor(p / e)) / d)` is `floor((e q + p) / (d e))`.
    fn nested(&mut self, dividend: &Polynomial, divisor: I256, interval: Option<Interval>) -> Option<Polynomial> {
        const MAX_DIVISOR_SIZE: u32 = 135;
        let (atom, sign, inner, scale) = self.newest_floor(dividend, |coefficient| coefficient.abs() == 1)?;
        if size(divisor) + size(scale) > MAX_DIVISOR_SIZE || dividend.size() + size(scale) > MAX_SIZE {
            return None;
        }
        let rounding = if sign < 0 { scale - 1 } else { I256::ZERO };
        let whole = dividend.plus(-sign, &Polynomial::atom(atom)).times(scale).plus(sign, &inner).offset(rounding);
        let scaled = interval.and_then(|interval| product_of(interval, (scale, scale)));
        Some(self.floor(&whole, divisor * scale, scaled.map(|(low, high)| (low, high + scale - 1))))
    }

    /// Division by a constant through a product with its reciprocal (Granlund and Montgomery, 1994). If
    /// `m d = 2^s + e` with `0 < e |x| < 2^s`, then `floor(m x / 2^s)` is `floor(x / d)`, or for a negative `x`
    /// `floor((x - 1) / d)`.
    fn reciprocal(&mut self, dividend: &Polynomial, divisor: I256, interval: Option<Interval>) -> Option<Polynomial> {
        let (low, high) = interval.filter(|_| is_power(divisor) && size(divisor) > 16)?;
        dividend.coefficients().all(|coefficient| coefficient == 0 || size(coefficient) > 8).then_some(())?;
        let magic = dividend.coefficients().fold(I256::ZERO, gcd);
        let true_divisor = -quotient(-divisor, Some(magic).filter(|&magic| magic > 1 && !is_power(magic))?);
        let (least, greatest) = (-quotient(-low, magic), quotient(high, magic));
        let error = magic * true_divisor - divisor;
        let (worst_below, worst_above) = product_of((error, error), (least, greatest))?;
        (!is_power(true_divisor) && worst_above < divisor && -worst_below <= divisor).then_some(())?;
        let value = dividend.map(|coefficient| coefficient / magic);
        let sign = self.floor(&value, power(size(least).max(size(greatest))), Some((least, greatest)));
        Some(self.floor(&value.plus(1, &sign), true_divisor, None))
    }

    /// `floor((g q + r) / (g d))` is `floor((q + floor(r / g)) / d)`, which is simpler if the inner quotient is fixed.
    fn common_factor(&mut self, dividend: &Polynomial, divisor: I256) -> Option<Polynomial> {
        let mut zeros: Vec<u32> =
            dividend.parts.iter().map(|part| part.1.trailing_zeros().min(divisor.trailing_zeros())).collect();
        zeros.sort_unstable();
        zeros.dedup();
        zeros.into_iter().rev().take_while(|&count| count > 0).find_map(|count| {
            let (large, small) = dividend.partition(|_, coefficient| coefficient.trailing_zeros() >= count);
            let carried = fixed_quotient(self.interval(&small), power(count))?;
            Some(self.floor(&large.map(|coefficient| coefficient >> count).offset(carried), divisor >> count, None))
        })
    }
}
