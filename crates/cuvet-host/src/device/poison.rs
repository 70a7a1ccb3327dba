//! Tells which bytes the host has stored to, from what is left of a pattern that was there before.
//!
//! Each word has its own pattern, whose bytes are rare in text and in small numbers. A store may still happen to equal
//! it, so a byte is taken to be unwritten only if its neighbours say so too.

use std::ops::Range;

pub(super) const WORD: u64 = 4;

/// What the word at `address` is poisoned with.
pub(super) fn pattern(address: u64) -> u32 {
    let mixed = address.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as u32 & 0x0f0f_0f0f | 0xe0e0_e0e0
}

/// A bit for each byte that still has its pattern.
fn intact_bytes(address: u64, word: u32) -> u8 {
    let changed = (word ^ pattern(address)).to_le_bytes();
    (0..4).fold(0, |bits, byte| bits | u8::from(changed[byte] == 0) << byte)
}

/// For each of the `words` from `start` on, a bit for each byte that is surely unwritten.
///
/// Among many words of random data, one will equal its pattern. So if there `are_many`, a lone one counts only at an end.
pub(super) fn unwritten_bytes(start: u64, words: &[u32], are_many: bool) -> Vec<u8> {
    const ALL: u8 = 0b1111;
    let intact: Vec<u8> =
        words.iter().zip((start..).step_by(WORD as usize)).map(|(&word, at)| intact_bytes(at, word)).collect();
    let mut whole = (0..intact.len()).filter(|&index| intact[index] == ALL);
    match (whole.next(), whole.next()) {
        (None, _) => return vec![0; words.len()],
        (Some(lone), None) if are_many && lone != 0 && lone + 1 != words.len() => return vec![0; words.len()],
        _ => {}
    }
    // Where the host stores parts of words, one such store in 256 leaves its word intact. The words around the intact
    // ones show which bytes it stores so.
    let (mut edges, mut partial_edges, mut stored_alone) = (0, 0, 0);
    for pair in intact.windows(2).filter(|pair| (pair[0] == ALL) != (pair[1] == ALL)) {
        let edge = pair[0] & pair[1];
        edges += 1;
        if edge != 0 {
            (partial_edges, stored_alone) = (partial_edges + 1, stored_alone | !edge);
        }
    }
    let trusted = if 8 * partial_edges > edges { ALL & !stored_alone } else { ALL };
    // The last one or two bytes of an array may reach into the first intact word, and the first into the last.
    let unwritten = |index: usize| {
        let is_changed = |other: Option<usize>| other.and_then(|other| intact.get(other)).is_some_and(|&it| it != ALL);
        let below = if is_changed(index.checked_sub(1)) { 0b1100 } else { ALL };
        let above = if is_changed(Some(index + 1)) { 0b0111 } else { ALL };
        if intact[index] == ALL { trusted & below & above } else { 0 }
    };
    (0..words.len()).map(unwritten).collect()
}

/// Whether the x86-64 instruction that starts `code` reads the memory that it writes, as `add [rax], 1` does.
pub(super) fn reads_what_it_writes(code: &[u8]) -> bool {
    let is_prefix =
        |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    match code[code.iter().take_while(is_prefix).count()..] {
        [0x0f, second, ..] => matches!(second, 0xab | 0xb0 | 0xb1 | 0xb3 | 0xba | 0xbb | 0xc0 | 0xc1 | 0xc7),
        [first, ..] => matches!(first, 0..=0x31 | 0x80..=0x87 | 0xc0 | 0xc1 | 0xd0..=0xd3 | 0xf6 | 0xf7 | 0xfe | 0xff),
        [] => false,
    }
}

/// The whole words of `bytes`.
pub(super) fn words_in(bytes: &Range<u64>) -> Range<u64> {
    let start = bytes.start.next_multiple_of(WORD);
    start..(bytes.end - bytes.end % WORD).max(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 0x3000_0001_0000;

    /// Whether each byte is taken to be unwritten after these stores.
    fn after(length: usize, stores: &[(usize, u8)]) -> Vec<bool> {
        let mut words: Vec<u32> = (START..).step_by(4).take(length / 4).map(pattern).collect();
        stores.iter().for_each(|&(at, byte)| bytemuck::cast_slice_mut(&mut words)[at] = byte);
        unwritten_bytes(START, &words, false)
            .iter()
            .flat_map(|bits| (0..4).map(move |at| bits >> at & 1 == 1))
            .collect()
    }

    #[test]
    fn no_value_at_the_end_of_an_array_is_taken_for_the_pattern() {
        for (length, last) in (13..=16).flat_map(|length| (0..=255).map(move |last| (length, last))) {
            let stores: Vec<_> = (0..length).map(|at| (at, if at + 1 == length { last } else { 0 })).collect();
            let unwritten = after(32, &stores);
            assert!(!unwritten[..length].contains(&true) && unwritten[20..].contains(&true), "{length} {last}");
        }
    }

    #[test]
    fn bytes_that_lie_far_apart_are_written_whatever_their_value() {
        for stride in [4, 7, 16] {
            let stores: Vec<_> = (0..4096).map(|index| (index * stride, (index * 31) as u8)).collect();
            let unwritten = after(4096 * stride, &stores);
            assert!(stores.iter().all(|&(at, _)| !unwritten[at]), "{stride}");
        }
    }

    #[test]
    fn a_member_that_is_left_out_is_unwritten_in_each_record() {
        let stores: Vec<_> = (0..1200).filter(|at| at % 12 / 4 != 1).map(|at| (at, (at * 7) as u8)).collect();
        let unwritten = after(1200, &stores);
        assert!(unwritten.chunks(4).enumerate().all(|(word, bytes)| bytes.contains(&true) == (word % 3 == 1)));
    }
}
