//! Launches that only nvcc reads, in a spelling that clang reads too: `<<<grid, {8, 8}>>>` and `<< <grid, block>> >`.

const DIM3: &[u8] = b"dim3";

/// A file's text as clang is given it. Every token stays on its line.
pub(crate) struct Respelled {
    pub(crate) text: Vec<u8>,
    /// The offsets in `text` at which `dim3` was put in.
    insertions: Vec<usize>,
}

impl Respelled {
    /// `None` if nothing needs another spelling.
    pub(crate) fn new(original: &[u8]) -> Option<Self> {
        let (mut joined, mut braces) = (original.to_vec(), Vec::new());
        for start in 0..original.len() {
            let is_operator = || original[..start].trim_ascii_end().ends_with(b"operator");
            let Some(inside) = after_three(original, start, b'<').filter(|_| !is_operator()) else { continue };
            let Some((close, end, lists)) = configuration(original, inside) else { continue };
            for chevrons in [start..inside, close..end] {
                joined[chevrons].sort_by_key(u8::is_ascii_whitespace);
            }
            braces.extend(lists);
        }
        braces.sort_unstable();
        braces.dedup();
        let (mut text, mut insertions, mut done) = (Vec::new(), Vec::new(), 0);
        for brace in braces {
            text.extend(&joined[done..brace]);
            insertions.push(text.len());
            text.extend(DIM3);
            done = brace;
        }
        text.extend(&joined[done..]);
        (text != original).then_some(Self { text, insertions })
    }

    /// Where a byte of the new text is in the user's file.
    pub(crate) fn original_offset(&self, offset: u32) -> u32 {
        let added = self.insertions.iter().map(|at| (offset as usize).saturating_sub(*at).min(DIM3.len()));
        offset - added.sum::<usize>() as u32
    }
}

/// The end of three of a character that start here, with or without blanks between them.
fn after_three(text: &[u8], start: usize, character: u8) -> Option<usize> {
    (text.get(start) == Some(&character)).then_some(())?;
    (0..3).try_fold(start, |at, _| {
        let blanks = text[at..].iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        (text.get(at + blanks) == Some(&character)).then_some(at + blanks + 1)
    })
}

/// The start and the end of the closing chevrons, and the braces that open a list for the grid or the block.
fn configuration(text: &[u8], start: usize) -> Option<(usize, usize, Vec<usize>)> {
    let is_blank = |byte: &u8| byte.is_ascii_whitespace() || *byte == b'\\';
    let (mut depth, mut starts_argument, mut lists) = (0_u32, true, Vec::new());
    for (at, byte) in text.iter().enumerate().skip(start).filter(|(_, byte)| !is_blank(byte)) {
        if let Some(end) = after_three(text, at, b'>').filter(|_| depth == 0)
            && text[end..].iter().find(|byte| !is_blank(byte)) == Some(&b'(')
        {
            return Some((at, end, lists));
        }
        lists.extend((starts_argument && *byte == b'{').then_some(at));
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.checked_sub(1)?,
            b';' => return None,
            _ => {}
        }
        starts_argument = depth == 0 && *byte == b',';
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_get_a_type_and_chevrons_are_joined() {
        for (written, read) in [
            ("k<<<{1, n}, \\\n {8, f({2})}>>>(a, {3});", Some("k<<<dim3{1, n}, \\\n dim3{8, f({2})}>>>(a, {3});")),
            ("k<int> << <n >> 5, 32 >> > (a);", Some("k<int> <<< n >> 5, 32 >>>  (a);")),
            ("k<<<dim3{1, 2}, 3>>>(a);", None),
            ("friend void operator<< <T>(a, b); f<g<h<int> > >(a);", None),
            ("<<<<<<< HEAD {", None),
        ] {
            let respelled = Respelled::new(written.as_bytes()).map(|new| String::from_utf8(new.text).unwrap());
            assert_eq!(respelled.as_deref(), read);
        }
    }

    #[test]
    fn offsets_lead_back_to_the_file() {
        let respelled = Respelled::new(b"k<<<{1}, {2}>>>(a)").unwrap();
        assert_eq!([0, 4, 8, 13, 17, 24].map(|offset| respelled.original_offset(offset)), [0, 4, 4, 9, 9, 16]);
    }
}
