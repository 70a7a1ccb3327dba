//! Reduced ordered binary decision diagrams (Bryant, 1986). A newer variable lies nearer to the root.

use rustc_hash::{FxHashMap, FxHashSet};

const USUAL_MAX_STEPS: usize = 3_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Bdd(u32);

impl Bdd {
    pub(crate) const FALSE: Bdd = Bdd(0);
    pub(crate) const TRUE: Bdd = Bdd(1);
}

#[derive(Clone, Copy)]
struct Node {
    /// One more than the variable's index, and 0 for a constant.
    level: u32,
    low: Bdd,
    high: Bdd,
    /// A bit for each sample in which it holds.
    samples: u64,
}

/// Each variable stands for a `V`.
pub(crate) struct Diagrams<V> {
    pub(crate) max_steps: usize,
    variables: Vec<(V, u64)>,
    nodes: Vec<Node>,
    unique: FxHashMap<(u32, Bdd, Bdd), Bdd>,
    choices: FxHashMap<[Bdd; 3], Bdd>,
    restrictions: FxHashMap<[Bdd; 2], Bdd>,
}

impl<V: Copy> Default for Diagrams<V> {
    fn default() -> Self {
        let constant = |value, samples| Node { level: 0, low: value, high: value, samples };
        Self {
            max_steps: USUAL_MAX_STEPS,
            variables: Vec::new(),
            nodes: vec![constant(Bdd::FALSE, 0), constant(Bdd::TRUE, u64::MAX)],
            unique: FxHashMap::default(),
            choices: FxHashMap::default(),
            restrictions: FxHashMap::default(),
        }
    }
}

impl<V: Copy> Diagrams<V> {
    /// From then on its answers mean nothing.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.choices.len() + self.restrictions.len() > self.max_steps
    }

    pub(crate) fn variable(&mut self, meaning: V, samples: u64) -> Bdd {
        self.variables.push((meaning, samples));
        self.node(self.variables.len() as u32, Bdd::FALSE, Bdd::TRUE)
    }

    fn node(&mut self, level: u32, low: Bdd, high: Bdd) -> Bdd {
        if low == high {
            return low;
        }
        let set = self.variables[level as usize - 1].1;
        let samples = set & self.samples(high) | !set & self.samples(low);
        *self.unique.entry((level, low, high)).or_insert_with(|| {
            self.nodes.push(Node { level, low, high, samples });
            Bdd(self.nodes.len() as u32 - 1)
        })
    }

    pub(crate) fn samples(&self, bdd: Bdd) -> u64 {
        self.nodes[bdd.0 as usize].samples
    }

    pub(crate) fn variable_count(&self) -> u32 {
        self.variables.len() as u32
    }

    /// Whether it depends on a variable that is not among the first so many.
    pub(crate) fn is_newer_than(&self, bdd: Bdd, count: u32) -> bool {
        self.level(bdd) > count
    }

    fn level(&self, bdd: Bdd) -> u32 {
        self.nodes[bdd.0 as usize].level
    }

    /// The root's variable, and what is left where that holds and where it does not.
    pub(crate) fn root(&self, bdd: Bdd) -> Option<(V, Bdd, Bdd)> {
        let Node { level, low, high, .. } = self.nodes[bdd.0 as usize];
        Some((self.variables[level.checked_sub(1)? as usize].0, high, low))
    }

    fn cofactors(&self, bdd: Bdd, at: u32) -> [Bdd; 2] {
        let Node { level, low, high, .. } = self.nodes[bdd.0 as usize];
        if level == at { [low, high] } else { [bdd; 2] }
    }

    /// If-then-else.
    pub(crate) fn choose(&mut self, test: Bdd, if_true: Bdd, if_false: Bdd) -> Bdd {
        let if_true = if if_true == test { Bdd::TRUE } else { if_true };
        let if_false = if if_false == test { Bdd::FALSE } else { if_false };
        match (test, if_true, if_false) {
            (Bdd::TRUE, ..) => return if_true,
            (Bdd::FALSE, ..) => return if_false,
            (_, Bdd::TRUE, Bdd::FALSE) => return test,
            _ if if_true == if_false || self.is_exhausted() => return if_true,
            _ => {}
        }
        let key = [test, if_true, if_false];
        if let Some(&known) = self.choices.get(&key) {
            return known;
        }
        let level = self.level(test).max(self.level(if_true)).max(self.level(if_false));
        let [a, b, c] = key.map(|bdd| self.cofactors(bdd, level));
        let (low, high) = (self.choose(a[0], b[0], c[0]), self.choose(a[1], b[1], c[1]));
        let result = self.node(level, low, high);
        self.choices.insert(key, result);
        result
    }

    pub(crate) fn not(&mut self, a: Bdd) -> Bdd {
        self.choose(a, Bdd::FALSE, Bdd::TRUE)
    }

    pub(crate) fn and(&mut self, a: Bdd, b: Bdd) -> Bdd {
        self.choose(a.min(b), a.max(b), Bdd::FALSE)
    }

    pub(crate) fn or(&mut self, a: Bdd, b: Bdd) -> Bdd {
        self.choose(a.min(b), Bdd::TRUE, a.max(b))
    }

    pub(crate) fn xor(&mut self, a: Bdd, b: Bdd) -> Bdd {
        let opposite = self.not(b);
        self.choose(a, opposite, b)
    }

    /// `a`, and not `b`.
    pub(crate) fn without(&mut self, a: Bdd, b: Bdd) -> Bdd {
        self.choose(b, Bdd::FALSE, a)
    }

    pub(crate) fn overlap(&mut self, a: Bdd, b: Bdd) -> bool {
        self.samples(a) & self.samples(b) != 0 || self.and(a, b) != Bdd::FALSE
    }

    pub(crate) fn implies(&mut self, a: Bdd, b: Bdd) -> bool {
        self.samples(a) & !self.samples(b) == 0 && self.without(a, b) == Bdd::FALSE
    }

    /// A function that is usually simpler, and is the same wherever `care` holds (Coudert and Madre, 1990).
    pub(crate) fn restrict(&mut self, bdd: Bdd, care: Bdd) -> Bdd {
        if self.level(bdd) == 0 || self.level(care) == 0 || self.is_exhausted() {
            return bdd;
        } else if let Some(&known) = self.restrictions.get(&[bdd, care]) {
            return known;
        }
        let level = self.level(bdd).max(self.level(care));
        let ([low, high], cares) = (self.cofactors(bdd, level), self.cofactors(care, level));
        let result = match cares {
            [Bdd::FALSE, care] => self.restrict(high, care),
            [care, Bdd::FALSE] => self.restrict(low, care),
            [a, b] if low == high => {
                let either = self.or(a, b);
                self.restrict(bdd, either)
            }
            [a, b] => {
                let (low, high) = (self.restrict(low, a), self.restrict(high, b));
                self.node(level, low, high)
            }
        };
        self.restrictions.insert([bdd, care], result);
        result
    }

    /// Its value when no variable holds. Of a function and its opposite, just one has this.
    pub(crate) fn holds_at_zero(&self, mut bdd: Bdd) -> bool {
        while self.level(bdd) > 0 {
            bdd = self.nodes[bdd.0 as usize].low;
        }
        bdd == Bdd::TRUE
    }

    /// The variables that it depends on, oldest first.
    pub(crate) fn support(&self, bdd: Bdd) -> Vec<V> {
        let (mut open, mut seen, mut levels) = (vec![bdd], FxHashSet::default(), Vec::new());
        while let Some(next) = open.pop() {
            let Node { level, low, high, .. } = self.nodes[next.0 as usize];
            if level > 0 && seen.insert(next) {
                levels.push(level);
                open.extend([low, high]);
            }
        }
        levels.sort_unstable();
        levels.dedup();
        levels.into_iter().map(|level| self.variables[level as usize - 1].0).collect()
    }
}
